#pragma once

#include <atomic>
#include <cstdint>

#include "rdmalib/os/clock.hpp"

namespace rdmalib {

/// Paces one polling loop. With a core to itself, a thread spins and rarely enters the kernel.
/// Once it finds that it shares its core, it yields often, because whoever it waits for may be the
/// one that needs the core. What it has found is kept per thread.
///
/// Each function is called after a poll that found nothing. A short wait reads no clock.
class Backoff {
 public:
  /// Returns false once the loop has run for `limit`.
  bool keep_spinning(Clock::duration limit) {
    return --polls_left_ != 0 || look_up(limit, Manner::Yield);
  }

  /// For a loop that can sleep instead. It also returns false while the core is contested.
  bool worth_spinning(Clock::duration limit) {
    return --polls_left_ != 0 || look_up(limit, Manner::GiveWay);
  }

  /// For a loop that holds a lock. It also returns false when it is time to yield, and leaves that
  /// to the next call of one of the others.
  bool keep_core(Clock::duration limit) {
    return --polls_left_ != 0 || look_up(limit, Manner::Hold);
  }

  /// How long the loop had run when the clock was last read.
  [[nodiscard]] Clock::duration spent() const { return latest_ - start_; }

  /// A core is contested for a while after a yield has lost it to a thread that does not yield in
  /// turn. Each further yield would cost a time slice, whereas a sleeper is woken ahead of others.
  static Deadline contested_until();

 private:
  static constexpr unsigned polls_per_look = 64;
  enum class Manner : std::uint8_t { Yield, GiveWay, Hold };

  bool look_up(Clock::duration limit, Manner manner);

  unsigned polls_left_ = polls_per_look;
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

  /// Whether another thread waits in `lock`.
  [[nodiscard]] bool wanted() const { return waiters_.load(std::memory_order_relaxed) != 0; }

 private:
  void lock_contended();

  std::atomic<bool> held_{false};
  std::atomic<std::uint16_t> waiters_{0};
};

}  // namespace rdmalib
