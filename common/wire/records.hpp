#pragma once

#include <array>
#include <chrono>
#include <cstdint>
#include <string>
#include <vector>

#include "common/wire/codec.hpp"
#include "rdmalib/transport/transport.hpp"

/// What the control protocols share.
namespace rfaas::wire {

/// Peers of different versions refuse each other. It covers control and call messages.
inline constexpr std::uint16_t protocol_version = 3;

inline constexpr std::size_t max_frame_size = std::size_t{4} << 20;
inline constexpr std::uint64_t max_library_size = std::uint64_t{2} << 30;
inline constexpr std::size_t max_backtraces = 4;  ///< Of one executor.
inline constexpr std::uint32_t max_lease_cores = 65'536;

/// Names a message. 1 to 99 are common, and each protocol takes a later hundred.
enum class MessageType : std::uint16_t {};

/// Random, and so unique across nodes and restarts.
using Id = std::array<std::byte, 16>;

/// SHA-256.
using Digest = std::array<std::byte, 32>;

/// One function of a library.
struct FunctionInfo {
  std::string name{};
  std::string signature{};  ///< Empty unless it is typed.
  bool has_state = false;
  bool operator==(const FunctionInfo&) const = default;
  static auto fields(auto& self, auto&& visit) {
    return visit(self.name, self.signature, self.has_state);
  }
};

/// The answer to a request that has nothing to say.
struct Done {
  static constexpr MessageType type{1};
  static auto fields(auto& /*self*/, auto&& visit) { return visit(); }
};

/// May answer any request.
struct Failure {
  static constexpr MessageType type{2};
  ErrorCode code = ErrorCode::ProtocolError;
  std::string message{};
  static auto fields(auto& self, auto&& visit) { return visit(self.code, self.message); }
};

struct WorkerAddress {
  std::string address{};
  std::uint16_t port = 0;
  bool tcp = false;        ///< If so, the client dials it where it reached the manager.
  std::uint32_t card = 0;  ///< Its place among the cards that were offered, if any were.
  static auto fields(auto& self, auto&& visit) {
    return visit(self.address, self.port, self.tcp, self.card);
  }
};

/// How far a worker has got, in one word. Requests are numbered from 1.
struct Progress {
  std::uint64_t word = 0;

  static constexpr std::uint64_t running(std::uint64_t call) { return 2 * call + 1; }
  static constexpr std::uint64_t finished(std::uint64_t call) { return 2 * call; }

  /// The latest request that it has started on.
  [[nodiscard]] std::uint64_t call() const { return word / 2; }
  [[nodiscard]] bool is_running() const { return word % 2 != 0; }
};

/// How far a worker has got with its tasks, which do not run in the order of their ids.
struct TaskProgress {
  std::uint64_t started = 0;  ///< How many.
  std::uint64_t highest = 0;  ///< The highest id among those.
  std::uint64_t running = 0;  ///< The one that is inside its function, or 0.
  static auto fields(auto& self, auto&& visit) {
    return visit(self.started, self.highest, self.running);
  }
};

/// Asks a worker to skip those of its calls from `first` to `last` that it has not started.
struct Withdrawal {
  std::uint32_t worker = 0;  ///< Its place in the executor.
  std::uint64_t first = 0;
  std::uint64_t last = 0;

  // The answer.
  std::uint32_t withdrawn = 0;  ///< Bit i is set if call `first + i` will never start.
  std::uint64_t progress = 0;   ///< See Progress.

  static auto fields(auto& self, auto&& visit) {
    return visit(self.worker, self.first, self.last, self.withdrawn, self.progress);
  }
};

/// From a client through the manager to an executor's main thread, and back the same way with the
/// answers filled in. A client sends the next one only after that. It gets no answer from an
/// executor that has ended.
struct WithdrawCalls {
  static constexpr MessageType type{3};
  static constexpr std::size_t max_calls = 512;
  Id executor{};
  std::vector<Withdrawal> calls{};
  static auto fields(auto& self, auto&& visit) { return visit(self.executor, self.calls); }
};

struct UsageFigures {
  std::chrono::nanoseconds core_time{};
  std::chrono::nanoseconds cpu_time{};
  std::uint64_t peak_memory_bytes = 0;
  std::uint64_t calls = 0;
  std::chrono::nanoseconds function_time{};
  std::chrono::nanoseconds hot_polling_time{};
  static auto fields(auto& self, auto&& visit) {
    return visit(self.core_time, self.cpu_time, self.peak_memory_bytes, self.calls,
                 self.function_time, self.hot_polling_time);
  }
};

inline constexpr std::size_t max_label_size = 255;

/// What a client says about a lease, for people to read. Only the tenant is proven.
struct LeaseLabel {
  std::string name{};
  std::string user{};
  std::string host{};
  std::string library{};
  static auto fields(auto& self, auto&& visit) {
    return visit(self.name, self.user, self.host, self.library);
  }
};

/// How many calls have failed with each code.
using FailureCounts = std::map<ErrorCode, std::uint64_t>;

/// How a share is doing.
struct Activity {
  std::uint64_t restarts = 0;  ///< Executors that took the place of one that had ended.
  FailureCounts failures{};
  std::string last_error{};
  // These three are of the moment.
  std::uint64_t busy_millicores = 0;
  std::uint64_t calls_per_second = 0;
  std::uint64_t memory_bytes = 0;
  static auto fields(auto& self, auto&& visit) {
    return visit(self.restarts, self.failures, self.last_error, self.busy_millicores,
                 self.calls_per_second, self.memory_bytes);
  }

  /// The sum, with the other's error if it has one.
  void add(const Activity& other) {
    restarts += other.restarts;
    for (const auto& [code, count] : other.failures) failures[code] += count;
    if (!other.last_error.empty()) last_error = other.last_error;
    busy_millicores += other.busy_millicores;
    calls_per_second += other.calls_per_second;
    memory_bytes += other.memory_bytes;
  }
};

}  // namespace rfaas::wire
