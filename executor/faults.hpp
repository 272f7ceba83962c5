#pragma once

#include <csignal>
#include <cstdint>
#include <optional>

#include "base/os/mapping.hpp"
#include "executor/worker_control.hpp"

/// Records which call ended the process and where it was, for the manager to read afterwards.
namespace rfaas::executor {

/// Handles fatal signals, which still end the process.
void catch_faults();

/// From now on fatal signals, `record_fault` and `halt` write to `status`.
void record_faults(wire::ExecutorStatus& status, std::span<wire::WorkerStatus> workers);

/// Names the call that this thread is running, if any, as the cause of the process's end, and sends
/// the replies that its worker has held back. Then it stops the other workers and records a
/// backtrace: from a signal's `context`, or from here if that is null.
void record_fault(wire::Fault fault, int signal, void* context);

/// Stops every worker for good, and records where those of the order are.
void halt(const wire::Halt& order);

bool is_worker_thread();

/// Where a thread handles the signal of its stack overflow.
class SpareStack {
 public:
  SpareStack();
  SpareStack(const SpareStack&) = delete;
  SpareStack& operator=(const SpareStack&) = delete;
  ~SpareStack();

  /// That thread must also be the one to destroy it.
  void use_on_this_thread();

 private:
  base::Mapping memory_;
  std::optional<stack_t> earlier_;
};

/// What one worker is doing. It is made on the worker's thread.
class WorkerActivity {
 public:
  explicit WorkerActivity(std::uint32_t worker);
  WorkerActivity(const WorkerActivity&) = delete;
  WorkerActivity& operator=(const WorkerActivity&) = delete;
  ~WorkerActivity();

  void attach(WorkerControl& control);

  /// A fault in these bytes is an output overrun.
  void set_guard(base::Bytes guard) { guard_ = guard; }

  [[nodiscard]] std::uint32_t worker() const { return worker_; }
  [[nodiscard]] WorkerControl* control() const { return control_; }  ///< Null at first.
  [[nodiscard]] wire::Fault classify(const void* address) const;

 private:
  WorkerControl* control_ = nullptr;
  std::uint32_t worker_;
  base::Bytes guard_;
  std::uintptr_t stack_end_ = 0;
  SpareStack spare_stack_;
};

}  // namespace rfaas::executor
