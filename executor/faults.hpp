#pragma once

#include <atomic>
#include <csignal>
#include <cstdint>

#include "common/wire/executor_messages.hpp"
#include "rdmalib/os/mapping.hpp"

/// Leaves word of which call ended the process, for the manager to read afterwards.
namespace rfaas::executor {

/// Handles fatal signals, which still end the process.
void catch_faults();

/// From now on fatal signals, and `blame`, write to `status`.
void record_faults(wire::ExecutorStatus& status);

/// Names the call that this thread is running, if any, as the cause of the process's end.
void blame(wire::Fault fault, int signal);

/// What one worker is doing. It is made on the worker's thread, to which it gives a spare stack
/// for the signal of a stack overflow.
class Activity {
 public:
  explicit Activity(std::uint32_t worker);
  Activity(const Activity&) = delete;
  Activity& operator=(const Activity&) = delete;
  ~Activity();

  /// Calls are numbered from 1.
  void enter(std::uint64_t call) { call_.store(call, std::memory_order_relaxed); }
  void leave() { enter(0); }

  /// A fault in these bytes is an output overrun.
  void set_guard(rdmalib::Bytes guard) { guard_ = guard; }

  [[nodiscard]] std::uint32_t worker() const { return worker_; }
  [[nodiscard]] std::uint64_t call() const { return call_.load(std::memory_order_relaxed); }
  [[nodiscard]] wire::Fault classify(const void* address) const;

 private:
  std::atomic<std::uint64_t> call_{0};
  std::uint32_t worker_;
  rdmalib::Bytes guard_;
  std::uintptr_t stack_end_ = 0;
  rdmalib::Mapping spare_stack_;
  stack_t earlier_stack_{};
};

}  // namespace rfaas::executor
