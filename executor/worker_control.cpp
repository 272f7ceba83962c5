#include "executor/worker_control.hpp"

#include <linux/membarrier.h>
#include <sys/eventfd.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <thread>

namespace rfaas::executor {

bool enable_process_fence() {
  return ::syscall(SYS_membarrier, MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED, 0, 0) == 0;
}

bool process_fence() {
  return ::syscall(SYS_membarrier, MEMBARRIER_CMD_PRIVATE_EXPEDITED, 0, 0) == 0;
}

void WorkerControl::withdraw(wire::Withdrawal& calls) {
  // A call that is further ahead has not been sent, and its slot is still an earlier one's.
  const std::uint64_t started = progress().call();
  const std::uint64_t first = std::max(calls.first, started + 1);
  const std::uint64_t last = std::min(calls.last, started + marks_.size());
  const auto is_withdrawn = [&](std::uint64_t call) {
    return withdrawn_[call % marks_.size()] == call;
  };

  // From the back, so that a worker which skips one of them skips the rest too.
  for (std::uint64_t call = last; call >= first; --call) {
    if (!is_withdrawn(call)) marks_[call % marks_.size()] = call;
  }
  const std::uint64_t unseen = process_fence() ? progress().call() + 1 : last + 1;
  bool skipping = false;
  for (std::uint64_t call = first; call <= last; ++call) {
    if (is_withdrawn(call)) continue;
    skipping = skipping || call >= unseen || marks_[call % marks_.size()].exchange(0) != call;
    if (skipping) withdrawn_[call % marks_.size()] = call;
  }

  calls.withdrawn = 0;
  for (std::uint64_t i = 0; i < marks_.size() && calls.first + i <= calls.last; ++i) {
    if (is_withdrawn(calls.first + i)) calls.withdrawn |= std::uint32_t{1} << i;
  }
  calls.progress = progress().word;
}

void WorkerControl::begin_holding(rdmalib::Connection& connection) {
  holding_.store(&connection, std::memory_order_relaxed);
  batches_.store(batches_.load(std::memory_order_relaxed) + 1, std::memory_order_relaxed);
  std::atomic_signal_fence(std::memory_order_seq_cst);
  if (!timer_.running.load(std::memory_order_relaxed) && !timer_.running.exchange(true)) {
    ::eventfd_write(timer_.start.get(), 1);
  }
}

bool WorkerControl::flush_if_stalled() {
  const wire::Progress now = progress();
  if (std::exchange(progress_seen_, now.word) == now.word && now.is_running() && holds_replies()) {
    flushing_ = true;
    if (process_fence() && progress().word == now.word) flush();
    flushing_ = false;
  }
  const std::uint32_t batches = batches_.load(std::memory_order_relaxed);
  return std::exchange(batches_seen_, batches) != batches || holds_replies();
}

void WorkerControl::flush_before_dying() {
  // The record must go on saying that the call has started, which `finished` does too.
  if (!progress().is_running()) return;
  finish(progress().call());
  flush();
}

void WorkerControl::flush() {
  try {
    if (rdmalib::Connection* connection = holding_.exchange(nullptr)) connection->flush();
  } catch (const rdmalib::TransportError&) {
    // The connection throws it again for the worker.
  }
}

void WorkerControl::wait_for_flush() const {
  while (flushing_.load(std::memory_order_acquire)) std::this_thread::yield();
}

}  // namespace rfaas::executor
