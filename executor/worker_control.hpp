#pragma once

#include <array>
#include <atomic>
#include <cstdint>

#include "base/os/descriptor.hpp"
#include "common/wire/executor_messages.hpp"
#include "rdmalib/transport/connection.hpp"

/// What the executor's main thread does for a worker that may be inside a function: it withdraws
/// calls that have not started, and sends replies that the worker held back.
///
/// In each case one side stores a word and then loads the other side's, so both need a full fence.
/// The worker is on the call path, so it only stops the compiler from reordering. The main thread
/// calls membarrier, which runs the fence on the worker's core for it.
namespace rfaas::executor {

/// Cheap only while the process has one thread. False if the kernel refuses: then no call is
/// proven not to have started, and no reply is held back.
bool enable_process_fence();

/// Tells the main thread to look for held replies every millisecond.
struct FlushTimer {
  std::atomic<bool> running{false};
  base::Descriptor start;  ///< An eventfd.
};

class alignas(128) WorkerControl {
 public:
  WorkerControl(wire::WorkerStatus& status, FlushTimer& timer) : status_(status), timer_(timer) {}

  // --- For the worker's thread.

  /// Puts on record that the call starts. False if it has been withdrawn.
  bool start(std::uint64_t call) {
    status_.progress.store(wire::Progress::running(call), std::memory_order_release);
    std::atomic_signal_fence(std::memory_order_seq_cst);
    std::atomic<std::uint64_t>& mark = marks_[call % marks_.size()];
    return mark.load(std::memory_order_relaxed) != call || mark.exchange(0) != call;
  }

  /// Between `start` and this, a worker that holds replies must leave its connection alone.
  void finish(std::uint64_t call) {
    status_.progress.store(wire::Progress::finished(call), std::memory_order_relaxed);
    std::atomic_signal_fence(std::memory_order_seq_cst);
    if (flushing_.load(std::memory_order_acquire)) [[unlikely]] {
      wait_for_flush();
    }
  }

  /// After the first message that was posted to the connection and not flushed.
  void begin_holding(rdmalib::Connection& connection);
  void end_holding() { holding_.store(nullptr, std::memory_order_relaxed); }
  [[nodiscard]] bool holds_replies() const {
    return holding_.load(std::memory_order_relaxed) != nullptr;
  }

  /// As the function ends the process. It may be called from a signal handler.
  void flush_before_dying();

  [[nodiscard]] wire::Progress progress() const { return {status_.progress.load()}; }
  [[nodiscard]] wire::WorkerStatus& status() const { return status_; }

  // --- For the main thread.

  /// Skips those of the calls that have not started, and says which they are.
  void withdraw(wire::Withdrawal& calls);

  /// Sends the held replies if the worker has not moved on since last time. Returns whether it has
  /// held any since then.
  bool flush_if_stalled();

 private:
  void wait_for_flush() const;
  void flush();

  wire::WorkerStatus& status_;
  FlushTimer& timer_;
  std::atomic<rdmalib::Connection*> holding_{nullptr};
  std::atomic<std::uint32_t> batches_{0};
  std::atomic<bool> flushing_{false};

  /// A call's number in its slot asks the worker to skip it. Whoever takes the mark away decides.
  std::array<std::atomic<std::uint64_t>, rdmalib::ring_slots> marks_{};

  // The main thread's alone.
  std::array<std::uint64_t, rdmalib::ring_slots> withdrawn_{};
  std::uint64_t progress_seen_ = 0;
  std::uint32_t batches_seen_ = 0;
};

/// A full fence on every running thread of this process. False if the kernel refuses.
bool process_fence();

}  // namespace rfaas::executor
