#pragma once

#include <atomic>

#include "common/wire/application_messages.hpp"

/// Between an executor manager and an executor, over a Unix stream socket. A frame is a 32-bit
/// size, a 16-bit type and that many bytes of record. The executor runs the tenant's code, so the
/// manager trusts nothing that comes from it. It exits as soon as the socket closes.
namespace rfaas::wire {

inline constexpr std::size_t executor_frame_prefix = 6;

/// The socket's descriptor in the executor, unless its one argument is a socket's path to dial.
inline constexpr int executor_socket = 3;

/// The node's transport settings are in the variables that start with this, so that a spare can
/// prepare for them.
inline constexpr const char* settings_prefix = "RFAAS_EXECUTOR_";

/// The variable that names the folder with a lease's data.
inline constexpr const char* files_variable = "RFAAS_FILES";

/// Those that tell OpenMP, OpenBLAS and MKL how many threads to use. The last two fall back on the
/// first.
inline constexpr std::array thread_variables{"OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS",
                                             "MKL_NUM_THREADS"};

/// The first message to a spare executor, which is answered by Loaded or Failure. With it comes a
/// zeroed, sealed memfd with room for an ExecutorStatus and then a WorkerStatus for each worker.
/// If there are several workers, a socket for their WorkerOutput comes too.
struct Load {
  static constexpr MessageType type{300};
  std::uint16_t version = protocol_version;
  std::uint32_t workers = 0;
  std::vector<std::uint32_t> cpus{};  ///< Each worker's in turn, or none to leave them unbound.
  rdmalib::TransportKind transport = rdmalib::TransportKind::Shm;
  std::string listen_address{};
  rdmalib::Token token{};
  std::chrono::milliseconds token_lifetime{};  ///< Counted from Loaded.
  std::chrono::milliseconds hot_timeout{};
  rdmalib::Settings settings{};
  std::uint64_t memory_mib_per_worker = 0;
  rdmalib::Cards cards{};
  std::vector<std::uint32_t> card_of_worker{};  ///< Empty if there are no cards.
  Application application{};
  std::string folder{};  ///< Where the executor finds the application's files.

  /// In an isolating sandbox, the folders under which a working folder must lie.
  std::optional<std::vector<std::string>> writable{};
  static auto fields(auto& self, auto&& visit) {
    return visit(self.version, self.workers, self.cpus, self.transport, self.listen_address,
                 self.token, self.token_lifetime, self.hot_timeout, self.settings,
                 self.memory_mib_per_worker, self.cards, self.card_of_worker, self.application,
                 self.folder, self.writable);
  }
};

struct Loaded {
  static constexpr MessageType type{301};
  std::vector<WorkerAddress> workers{};
  std::vector<FunctionInfo> functions{};
  std::optional<Obstacle> obstacle{};  ///< If there is one, it has loaded nothing, and exits.
  static auto fields(auto& self, auto&& visit) {
    return visit(self.workers, self.functions, self.obstacle);
  }
};

/// After Loaded, a thread that runs no function sends each of these back.
struct Probe {
  static constexpr MessageType type{302};
  static auto fields(auto& /*self*/, auto&& visit) { return visit(); }
};

/// The executor stops its workers, records where these ones are, and ends itself.
struct Halt {
  static constexpr MessageType type{303};
  std::vector<std::uint32_t> workers{};
  std::chrono::milliseconds timeout{};
  static auto fields(auto& self, auto&& visit) { return visit(self.workers, self.timeout); }
};

/// The start of a packet of text that a worker has printed.
struct WorkerOutput {
  static constexpr std::size_t max_text = 8192;
  std::uint32_t worker = 0;
  std::uint32_t descriptor = 0;
};

/// Lines that say where a thread was.
struct BacktraceSlot {
  std::uint32_t worker;  ///< Plus 1, or 0 for some other thread.
  std::uint32_t size;
  std::array<char, 4088> text;
};

enum class Fault : std::uint32_t { None = 0, Other = 1, OutputOverrun = 2, StackOverflow = 3 };

/// Written by the executor as it dies, and read by the manager afterwards.
struct alignas(128) ExecutorStatus {
  std::atomic<Fault> fault;
  std::atomic<std::uint32_t> culprit;  ///< The worker that was in a function, plus 1.
  std::atomic<std::uint32_t> signal;   ///< A sandbox may hide it from the exit status.
  std::atomic<std::uint64_t> culprit_call;
  std::array<BacktraceSlot, max_backtraces> backtraces;
};

/// Written by one worker alone. It survives a crash.
struct alignas(128) WorkerStatus {
  std::atomic<std::uint64_t> calls;
  std::atomic<std::int64_t> function_ticks;  ///< Of the processor's counter.
  std::atomic<std::int64_t> hot_polling_ticks;
  std::atomic<double> tick_ns;
  std::atomic<std::uint64_t> progress;  ///< See Progress. It is written before a call starts.
  std::atomic<std::int32_t> thread;     ///< Its id in the executor's namespace, while it serves.

  // See TaskProgress.
  std::atomic<std::uint64_t> tasks_started;
  std::atomic<std::uint64_t> highest_task;
  std::atomic<std::uint64_t> running_task;
};

}  // namespace rfaas::wire
