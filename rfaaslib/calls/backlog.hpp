#pragma once

#include <atomic>
#include <optional>

#include "rdmalib/os/backoff.hpp"
#include "rfaaslib/calls/call_record.hpp"

namespace rfaas::detail {

/// The calls that wait for any worker to be free. Its lock is taken after a worker's.
struct Backlog {
  rdmalib::SpinLock lock;
  CallQueue calls;
  std::optional<Error> refusal;        ///< Why there is no worker to wait for.
  std::atomic<bool> has_calls{false};  ///< May be read without the lock.

  void add(const CallQueue::iterator& before, Call& call) {
    call.worker.store(nullptr, std::memory_order_release);
    calls.insert(before, call);
    has_calls.store(true, std::memory_order_relaxed);
  }

  void remove(Call& call) {
    calls.erase(calls.iterator_to(call));
    has_calls.store(!calls.empty(), std::memory_order_relaxed);
  }

  [[nodiscard]] bool waiting() const { return has_calls.load(std::memory_order_relaxed); }
};

}  // namespace rfaas::detail
