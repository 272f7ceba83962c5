#pragma once

#include <cstdint>

#include "base/os/clock.hpp"

namespace base {

/// Leaves the core to its sibling thread for some tens of cycles. On aarch64, `yield` does nothing
/// on most cores.
inline void spin_hint() {
#if defined(__x86_64__)
  __builtin_ia32_pause();
#elif defined(__aarch64__)
  asm volatile("isb" ::: "memory");
#endif
}

/// Paces one polling loop. With a core to itself, a thread spins and rarely enters the kernel.
/// Once it finds that it shares its core, it yields often, because whoever it waits for may be the
/// one that needs the core. What it has found is kept per thread.
///
/// Each function is called after a poll that found nothing. A short wait reads no clock.
class Backoff {
 public:
  /// Returns false once the loop has run for `limit`.
  bool keep_spinning(Clock::duration limit) {
    return count_poll() || check_clock(limit, Policy::Yield);
  }

  /// For a loop that can sleep instead. It also returns false while the core is contested.
  bool worth_spinning(Clock::duration limit) {
    return count_poll() || check_clock(limit, Policy::YieldOrSleep);
  }

  /// For a loop that holds a lock. It also returns false when it is time to yield, and leaves that
  /// to the next call of one of the others.
  bool keep_core(Clock::duration limit) {
    return count_poll() || check_clock(limit, Policy::NeverYield);
  }

  /// Yields to a thread that is known to want this core. False if it is better to sleep: the core
  /// is contested, or the scheduler will not switch, as between groups with unequal use of it.
  bool give_way(Clock::duration limit);

  /// How long the loop had run when the clock was last read.
  [[nodiscard]] Clock::duration spent() const { return latest_ - start_; }

  /// Whether the wait has been long enough for the thread to have yielded.
  [[nodiscard]] bool has_read_clock() const { return start_ != Clock::time_point{}; }

  /// Whether it has waited for long enough to put a `spin_hint` between its polls.
  [[nodiscard]] bool is_relaxed() const { return relaxed_; }

  /// How many polls a loop may make before it needs one of these objects at all.
  static unsigned free_polls() { return core_use.polls_per_check; }
  static Backoff after_free_polls() {
    Backoff backoff;
    backoff.polls_left_ = 1;
    return backoff;
  }

  /// Whether this thread's latest yields have handed its core to other threads.
  static bool core_is_shared() { return core_use.shared > 2; }

  /// A core is contested for a while after a yield has lost it to a thread that does not yield in
  /// turn. Each further yield would cost a time slice, whereas a sleeper is woken ahead of others.
  static Deadline contested_until() { return core_use.contested_until; }

  /// For a loop whose waits may all be too short to yield in, so that it would keep a shared core
  /// for whole time slices. It asks before each step. A turn is a few steps on such a core, and
  /// thousands on any other.
  static bool turn_is_over() { return --core_use.steps_left == 0; }
  static void end_turn();
  static void start_turn() { core_use.steps_left = core_use.steps_per_turn; }

  /// After the thread has moved to another core.
  static void forget_core() { core_use = {.switches = core_use.switches}; }

 private:
  enum class Policy : std::uint8_t { Yield, YieldOrSleep, NeverYield };

  /// What this thread knows of the contention for its core.
  struct CoreUse {
    Clock::duration between_yields = std::chrono::microseconds(20);
    unsigned polls_per_check = 64;  ///< Few on a shared core, since a poll may be a system call.
    unsigned steps_per_turn = 1024;
    unsigned steps_left = 1024;
    Clock::time_point turn_start{};
    long switches = 0;
    int shared = 0;  ///< Rises with each yield that switched threads, and falls with each other.
    Deadline contested_until{};
    Clock::time_point last_long_yield{};
  };
  [[gnu::tls_model("initial-exec")]] static constinit thread_local CoreUse core_use;

  /// True until the clock is to be read.
  bool count_poll() {
    if (relaxed_) spin_hint();
    return --polls_left_ != 0;
  }
  bool check_clock(Clock::duration limit, Policy policy);
  static Clock::time_point yield_and_learn(Clock::time_point before);

  unsigned polls_left_ = core_use.polls_per_check;
  bool relaxed_ = false;
  Clock::time_point start_;
  Clock::time_point latest_;
  Clock::time_point last_yield_;
};

}  // namespace base
