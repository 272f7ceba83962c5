#include "rdmalib/os/backoff.hpp"

#include <sys/resource.h>

#include <thread>

namespace rdmalib {
namespace {

using namespace std::chrono_literals;

constexpr Clock::duration longest_stretch = 500us;

/// A yield that lasts longer than this makes the core contested, for ten times as long.
constexpr Clock::duration long_yield = 700us;
constexpr Clock::duration longest_contest = 100ms;

/// On a contested core, a loop still spins for about as long as sleeping and waking would take.
constexpr Clock::duration contested_spin = 10us;

/// How this thread has fared on its core.
struct CoreShare {
  Clock::duration stretch = 20us;  ///< How long to spin between yields.
  long switches = 0;
  Deadline contested_until;
};

thread_local CoreShare core_share;

/// Yields, and learns whether another thread has had the core since last time. Returns the time.
Clock::time_point yield_and_learn(CoreShare& share, Clock::time_point before) {
  std::this_thread::yield();
  rusage usage{};
  ::getrusage(RUSAGE_THREAD, &usage);
  const bool crowded = usage.ru_nivcsw != share.switches;
  share.switches = usage.ru_nivcsw;
  share.stretch = crowded ? share.stretch / 8 : std::min(share.stretch * 2 + 1us, longest_stretch);
  const auto now = Clock::now();
  if (crowded && now - before > long_yield) {
    share.contested_until = now + std::min(10 * (now - before), longest_contest);
  }
  return now;
}

}  // namespace

Deadline Backoff::contested_until() { return core_share.contested_until; }

bool Backoff::look_up(Clock::duration limit, Manner manner) {
  CoreShare& share = core_share;
  polls_left_ = 1;
  latest_ = Clock::now();
  if (start_ == Clock::time_point{}) start_ = last_yield_ = latest_;
  if (spent() >= limit) return false;
  if (manner != Manner::Yield && latest_ < share.contested_until) {
    if (spent() >= contested_spin) return false;
  } else if (latest_ - last_yield_ >= std::min(share.stretch, limit / 4)) {
    // Well within the limit, or a loop that always ends in sleep would never learn anything.
    if (manner == Manner::Hold) return false;
    last_yield_ = yield_and_learn(share, latest_);
  }
  polls_left_ = polls_per_look;
  return true;
}

void SpinLock::lock_contended() {
  ++waiters_;
  Backoff backoff;
  while (held_.load(std::memory_order_relaxed) || !try_lock()) {
    if (!backoff.worth_spinning(100us)) std::this_thread::sleep_for(50us);
  }
  --waiters_;
}

}  // namespace rdmalib
