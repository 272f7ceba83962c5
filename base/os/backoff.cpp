#include "base/os/backoff.hpp"

#include <sys/resource.h>

#include <algorithm>
#include <thread>
#include <utility>

namespace base {
namespace {

using namespace std::chrono_literals;

/// Between two yields. A peer that is running answers a small message within the shortest.
constexpr Clock::duration shortest_spin = 1us;
constexpr Clock::duration longest_spin = 500us;

/// A hint would delay an answer that comes within this by a noticeable part of it.
constexpr Clock::duration eager_spin = 1us;

/// One yield that lasts this long may be a coincidence. Two in a row mark the core as contested.
constexpr Clock::duration long_yield = 700us;

/// Two threads that have stopped yielding would each take the other for a program that never
/// yields. So all threads start to yield again at the same moments, which are multiples of this.
constexpr Clock::duration epoch = 100ms;

/// On a contested core, a loop still spins for about as long as sleeping and waking would take.
constexpr Clock::duration contested_spin = 10us;

/// The scheduler passes over some yields even on a busy core, so one of them proves little.
constexpr int most_shared = 16;

/// In steps. A loop with slower steps than these is busy with work of its own, which the scheduler
/// shares out fairly by itself.
constexpr unsigned shortest_turn = 16;
constexpr unsigned longest_turn = 4096;
constexpr Clock::duration slowest_step = 50us;

Deadline end_of_epoch(Clock::time_point time) {
  return time - time.time_since_epoch() % epoch + epoch;
}

}  // namespace

constinit thread_local Backoff::CoreUse Backoff::core_use;

/// Yields, and learns whether another thread has had the core since last time. Returns the time.
Clock::time_point Backoff::yield_and_learn(Clock::time_point before) {
  CoreUse& use = core_use;
  std::this_thread::yield();
  rusage usage{};
  ::getrusage(RUSAGE_THREAD, &usage);
  const bool switched = std::exchange(use.switches, usage.ru_nivcsw) != usage.ru_nivcsw;
  use.shared = std::clamp(use.shared + (switched ? 2 : -1), 0, most_shared);
  use.between_yields = std::clamp(switched ? use.between_yields / 8 : use.between_yields * 2,
                                  shortest_spin, longest_spin);
  use.polls_per_check = core_is_shared() ? 2 : CoreUse().polls_per_check;

  use.steps_left = use.steps_per_turn =
      switched ? shortest_turn : std::min(2 * use.steps_per_turn, longest_turn);

  const auto now = use.turn_start = Clock::now();
  if (switched && now - before > long_yield && now < end_of_epoch(before)) {
    const auto last = std::exchange(use.last_long_yield, now);
    if (before - last < long_yield && now < end_of_epoch(last)) {
      use.contested_until = end_of_epoch(now);
    }
  }
  return now;
}

void Backoff::end_turn() {
  CoreUse& use = core_use;
  const auto now = Clock::now();
  const bool tight = now - std::exchange(use.turn_start, now) < use.steps_per_turn * slowest_step;
  start_turn();
  if (tight && now >= use.contested_until) yield_and_learn(now);
}

bool Backoff::give_way(Clock::duration limit) {
  constexpr int most_tries = 3;
  const long switches = core_use.switches;
  latest_ = Clock::now();
  if (!has_read_clock()) start_ = latest_;
  for (int tried = 0; tried < most_tries && spent() < limit; ++tried) {
    if (latest_ < core_use.contested_until) break;
    last_yield_ = latest_ = yield_and_learn(latest_);
    if (core_use.switches != switches) return true;
  }
  return false;
}

bool Backoff::check_clock(Clock::duration limit, Policy policy) {
  polls_left_ = 1;
  latest_ = Clock::now();
  if (!has_read_clock()) start_ = last_yield_ = latest_;
  if (spent() >= limit) return false;
  relaxed_ = spent() >= eager_spin;
  if (policy != Policy::Yield && latest_ < core_use.contested_until) {
    if (spent() >= contested_spin) return false;
  } else if (latest_ - last_yield_ >= std::min(core_use.between_yields, limit / 4)) {
    // Well within the limit, or a loop that always ends in sleep would never learn anything.
    if (policy == Policy::NeverYield) return false;
    last_yield_ = yield_and_learn(latest_);
  }
  polls_left_ = core_use.polls_per_check;
  return true;
}

}  // namespace base
