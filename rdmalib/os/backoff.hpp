#pragma once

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
    return --polls_left_ != 0 || check_clock(limit, Policy::Yield);
  }

  /// For a loop that can sleep instead. It also returns false while the core is contested.
  bool worth_spinning(Clock::duration limit) {
    return --polls_left_ != 0 || check_clock(limit, Policy::YieldOrSleep);
  }

  /// The same, but it yields now. Callers on a shared core take turns that way, call by call.
  bool worth_yielding(Clock::duration limit) { return check_clock(limit, Policy::YieldNow); }

  /// For a loop that holds a lock. It also returns false when it is time to yield, and leaves that
  /// to the next call of one of the others.
  bool keep_core(Clock::duration limit) {
    return --polls_left_ != 0 || check_clock(limit, Policy::NeverYield);
  }

  /// How long the loop had run when the clock was last read.
  [[nodiscard]] Clock::duration spent() const { return latest_ - start_; }

  /// Whether the wait has been long enough for the thread to have yielded.
  [[nodiscard]] bool has_read_clock() const { return start_ != Clock::time_point{}; }

  /// Whether this thread's latest yields have handed its core to other threads.
  static bool core_is_shared() { return core_use.shared > 2; }

  /// A core is contested for a while after a yield has lost it to a thread that does not yield in
  /// turn. Each further yield would cost a time slice, whereas a sleeper is woken ahead of others.
  static Deadline contested_until() { return core_use.contested_until; }

  /// After the thread has moved to another core.
  static void forget_core() { core_use = {.switches = core_use.switches}; }

 private:
  static constexpr unsigned polls_per_check = 64;
  enum class Policy : std::uint8_t { Yield, YieldOrSleep, YieldNow, NeverYield };

  /// How this thread has fared on its core.
  struct CoreUse {
    Clock::duration between_yields = std::chrono::microseconds(20);
    long switches = 0;
    int shared = 0;  ///< Rises with each yield that switched threads, and falls with each other.
    Deadline contested_until{};
  };
  [[gnu::tls_model("initial-exec")]] static constinit thread_local CoreUse core_use;

  bool check_clock(Clock::duration limit, Policy policy);
  static Clock::time_point yield_and_learn(Clock::time_point before);

  unsigned polls_left_ = polls_per_check;
  Clock::time_point start_;
  Clock::time_point latest_;
  Clock::time_point last_yield_;
};

}  // namespace rdmalib
