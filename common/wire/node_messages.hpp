#pragma once

#include <optional>

#include "base/text.hpp"
#include "common/wire/application_messages.hpp"

/// Between a client and an executor manager.
///
/// A share is the part of a lease that is on one node. It belongs to the connection that acquired
/// it, and ends with that connection. The client decides how a share's cores are divided among
/// executors, and when one is replaced; the manager sees that they never exceed the share.
namespace rfaas::wire {

struct NodeInfo {
  static constexpr MessageType type{100};
  std::string name{};
  std::string host_identity{};
  rdmalib::Cards cards{};
  std::uint32_t cores = 0;
  std::uint32_t free_cores = 0;
  std::uint64_t memory_mib = 0;
  std::uint64_t free_memory_mib = 0;
  bool draining = false;
  rdmalib::Settings settings{};  ///< Of its transports.
  static auto fields(auto& self, auto&& visit) {
    return visit(self.name, self.host_identity, self.cards, self.cores, self.free_cores,
                 self.memory_mib, self.free_memory_mib, self.draining, self.settings);
  }
};

struct DescribeNode {
  static constexpr MessageType type{101};
  using Reply = NodeInfo;
  static auto fields(auto& /*self*/, auto&& visit) { return visit(); }
};

struct Acquired {
  static constexpr MessageType type{102};
  std::uint32_t cores = 0;
  static auto fields(auto& self, auto&& visit) { return visit(self.cores); }
};

/// Takes between `min_cores` and `cores`, as many as are free, or claims a grant.
struct Acquire {
  static constexpr MessageType type{103};
  using Reply = Acquired;
  Id lease{};
  Id share{};            ///< The client's choice, unless it claims a grant.
  bool granted = false;  ///< A resource manager has reserved `share`, which fixes its size.
  std::uint32_t cores = 0;
  std::uint32_t min_cores = 0;
  std::uint64_t memory_mib_per_core = 0;  ///< 0 for a fair share of what the node has.
  bool pin_threads = false;
  std::uint32_t cores_per_worker = 1;  ///< The share has a multiple of this.
  LeaseLabel label{};
  static auto fields(auto& self, auto&& visit) {
    return visit(self.lease, self.share, self.granted, self.cores, self.min_cores,
                 self.memory_mib_per_core, self.pin_threads, self.cores_per_worker, self.label);
  }
};

struct ExecutorStarted {
  static constexpr MessageType type{105};
  rdmalib::Token token{};
  std::vector<WorkerAddress> workers{};
  std::vector<FunctionInfo> functions{};  ///< Sorted. A call names a function by its place here.
  std::optional<Obstacle> obstacle{};     ///< If there is one, there is no executor.
  static auto fields(auto& self, auto&& visit) {
    return visit(self.token, self.workers, self.functions, self.obstacle);
  }
};

/// Answered once the library is loaded and the workers listen. If it fails, no executor is left.
struct StartExecutor {
  static constexpr MessageType type{106};
  using Reply = ExecutorStarted;
  Id share{};
  Id executor{};  ///< The client's choice.
  std::uint32_t workers = 0;
  rdmalib::TransportKind transport = rdmalib::TransportKind::Shm;
  std::chrono::milliseconds hot_timeout{};
  std::chrono::milliseconds load_timeout{};
  rdmalib::Cards cards{};        ///< Those of the node's that the workers may choose from.
  rdmalib::Settings settings{};  ///< The client's, of those that hold at both ends.
  Application application{};
  bool is_restart = false;
  static auto fields(auto& self, auto&& visit) {
    return visit(self.share, self.executor, self.workers, self.transport, self.hot_timeout,
                 self.load_timeout, self.cards, self.settings, self.application, self.is_restart);
  }
};

enum class ExitReason : std::uint8_t {
  Stopped = 1,        ///< The manager was asked to, and the process was still running.
  Crashed = 2,        ///< A signal or exit of its own, or a kill from outside.
  OutputOverrun = 3,  ///< A function ran into the guard behind its output.
  OutOfMemory = 4,    ///< It outgrew the share's memory.
  Silent = 5,         ///< It stopped answering the manager.
  Evicted = 6         ///< The node is shutting down, or the grace period of a drain ran out.
};

/// Where a thread was: one line for each frame, the innermost first.
struct Backtrace {
  std::optional<std::uint32_t> worker{};
  std::string text{};
  static auto fields(auto& self, auto&& visit) { return visit(self.worker, self.text); }
};

/// For the end of a message: each frame on a new line, and fit for a terminal.
inline std::string indented(const Backtrace& backtrace) {
  return base::prefix_lines(backtrace.text, "\n  in ");
}

/// Sent unasked, once, when a started executor and all its children are gone and reaped.
struct ExecutorEnded {
  static constexpr MessageType type{107};
  Id executor{};
  ExitReason reason = ExitReason::Crashed;
  std::string cause{};  ///< Such as "SIGSEGV (Segmentation fault)" or "exit status 3".
  std::optional<std::uint32_t> culprit{};  ///< The worker whose function caused it, if known.
  std::string last_output{};               ///< The last lines of its stderr.
  std::uint64_t culprit_call = 0;          ///< The call that the culprit was running. 0 for a task.
  std::uint32_t signal = 0;                ///< The signal that ended it, or 0.
  std::vector<std::uint64_t> progress{};   ///< How far each worker had got: see Progress.
  std::vector<Backtrace> backtraces{};     ///< Of a crash, or those that StopExecutor asked for.
  std::string left_files{};                ///< What was removed with its scratch folder.
  std::vector<TaskProgress> tasks{};       ///< Of each worker.
  static auto fields(auto& self, auto&& visit) {
    return visit(self.executor, self.reason, self.cause, self.culprit, self.last_output,
                 self.culprit_call, self.signal, self.progress, self.backtraces, self.left_files,
                 self.tasks);
  }
};

/// Kills it. Answered after ExecutorEnded, or at once if there is no such executor.
struct StopExecutor {
  static constexpr MessageType type{108};
  using Reply = Done;
  Id executor{};
  std::vector<std::uint32_t> backtraces{};  ///< The workers that first say where they are,
  std::chrono::milliseconds timeout{};      ///< and how long that may take.
  static auto fields(auto& self, auto&& visit) {
    return visit(self.executor, self.backtraces, self.timeout);
  }
};

/// The client has closed the executor's last `workers` workers, and gives their cores and memory
/// back. With no such executor, it gives back the cores of that many workers that no executor has.
struct ShrinkShare {
  static constexpr MessageType type{109};
  using Reply = Done;
  Id share{};
  Id executor{};
  std::uint32_t workers = 0;
  static auto fields(auto& self, auto&& visit) {
    return visit(self.share, self.executor, self.workers);
  }
};

struct Released {
  static constexpr MessageType type{110};
  UsageFigures usage{};
  static auto fields(auto& self, auto&& visit) { return visit(self.usage); }
};

/// Answered once the share's executors are gone and its capacity is free. They get `grace` to end
/// by themselves, as they do once the client has said goodbye to their workers. Releasing again is
/// no error.
struct Release {
  static constexpr MessageType type{111};
  using Reply = Released;
  Id share{};
  std::chrono::milliseconds grace{};
  static auto fields(auto& self, auto&& visit) { return visit(self.share, self.grace); }
};

struct OutputLine {
  std::string text{};
  std::optional<std::uint32_t> worker{};  ///< Its place in the executor, if that is known.
  static auto fields(auto& self, auto&& visit) { return visit(self.text, self.worker); }
};

/// Sent unasked: whole lines that an executor printed, ahead of its ExecutorEnded.
struct ExecutorOutput {
  static constexpr MessageType type{112};
  Id executor{};
  std::vector<OutputLine> lines{};
  std::uint32_t process = 0;  ///< Its id on the node.
  static auto fields(auto& self, auto&& visit) {
    return visit(self.executor, self.lines, self.process);
  }
};

/// From a client, for the operator's sake: the calls that have failed since it last said so.
struct CallsFailed {
  static constexpr MessageType type{114};
  Id share{};
  FailureCounts failures{};
  std::string last_error{};
  static auto fields(auto& self, auto&& visit) {
    return visit(self.share, self.failures, self.last_error);
  }
};

/// Sent unasked, just before the share's executors are stopped: its whole lease is over.
struct ShareCancelled {
  static constexpr MessageType type{115};
  Id share{};
  std::string by{};
  static auto fields(auto& self, auto&& visit) { return visit(self.share, self.by); }
};

/// Sent unasked: the node takes no new work, and evicts every executor after `grace`.
struct Draining {
  static constexpr MessageType type{113};
  std::chrono::milliseconds grace{};
  static auto fields(auto& self, auto&& visit) { return visit(self.grace); }
};

}  // namespace rfaas::wire
