#pragma once

#include <atomic>

#include "rdmalib/os/clock.hpp"

namespace rdmalib {

/// Paces one polling loop. With a core to itself, a thread spins and rarely enters the kernel.
/// Once it finds that it shares its core, it yields often, because whoever it waits for may be the
/// one that needs the core. What it has found is kept per thread.
class Backoff {
 public:
  /// Call after each poll that found nothing. Returns false once the loop has run for `limit`.
  /// A short wait reads no clock.
  bool keep_spinning(Clock::duration limit) {
    return ++polls_ % polls_per_look != 0 || look_up(limit);
  }

  /// How long the loop had run when the clock was last read.
  [[nodiscard]] Clock::duration spent() const { return latest_ - start_; }

 private:
  static constexpr unsigned polls_per_look = 64;

  bool look_up(Clock::duration limit);

  unsigned polls_ = 0;
  Clock::time_point start_;
  Clock::time_point latest_;
  Clock::time_point last_yield_;
};

/// A lock for short sections that are seldom contended: unlocking is a plain store.
class SpinLock {
 public:
  bool try_lock() { return !held_.exchange(true, std::memory_order_acquire); }
  void lock() {
    if (!try_lock()) lock_contended();
  }
  void unlock() { held_.store(false, std::memory_order_release); }

 private:
  void lock_contended();

  std::atomic<bool> held_{false};
};

}  // namespace rdmalib
