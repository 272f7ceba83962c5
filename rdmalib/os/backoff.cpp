#include "rdmalib/os/backoff.hpp"

#include <sys/resource.h>

#include <thread>

namespace rdmalib {
namespace {

using namespace std::chrono_literals;

constexpr Clock::duration longest_spin = 500us;

/// A yield that lasts longer than this makes the core contested, for ten times as long.
constexpr Clock::duration long_yield = 700us;
constexpr Clock::duration longest_contest = 100ms;

/// On a contested core, a loop still spins for about as long as sleeping and waking would take.
constexpr Clock::duration contested_spin = 10us;

/// The scheduler passes over some yields even on a busy core, so one of them proves little.
constexpr int most_shared = 16;

}  // namespace

constinit thread_local Backoff::CoreUse Backoff::core_use;

/// Yields, and learns whether another thread has had the core since last time. Returns the time.
Clock::time_point Backoff::yield_and_learn(Clock::time_point before) {
  CoreUse& use = core_use;
  std::this_thread::yield();
  rusage usage{};
  ::getrusage(RUSAGE_THREAD, &usage);
  const bool switched = usage.ru_nivcsw != use.switches;
  use.switches = usage.ru_nivcsw;
  use.shared = std::clamp(use.shared + (switched ? 2 : -1), 0, most_shared);
  use.between_yields =
      switched ? use.between_yields / 8 : std::min(use.between_yields * 2 + 1us, longest_spin);
  const auto now = Clock::now();
  if (switched && now - before > long_yield) {
    use.contested_until = now + std::min(10 * (now - before), longest_contest);
  }
  return now;
}

bool Backoff::check_clock(Clock::duration limit, Policy policy) {
  polls_left_ = 1;
  latest_ = Clock::now();
  if (start_ == Clock::time_point{}) start_ = last_yield_ = latest_;
  if (spent() >= limit) return false;
  if (policy != Policy::Yield && latest_ < core_use.contested_until) {
    if (spent() >= contested_spin) return false;
  } else if (policy == Policy::YieldNow ||
             latest_ - last_yield_ >= std::min(core_use.between_yields, limit / 4)) {
    // Well within the limit, or a loop that always ends in sleep would never learn anything.
    if (policy == Policy::NeverYield) return false;
    last_yield_ = yield_and_learn(latest_);
  }
  polls_left_ = polls_per_check;
  return true;
}

}  // namespace rdmalib
