#include "rdmalib/os/backoff.hpp"

#include <sys/resource.h>

#include <thread>

namespace rdmalib {
namespace {

using namespace std::chrono_literals;

constexpr Clock::duration longest_stretch = 500us;

/// How this thread has fared on its core.
struct CoreShare {
  Clock::duration stretch = 20us;  ///< How long to spin between yields.
  long switches = 0;
};

/// Yields, and adapts the stretch to whether another thread has had the core since last time.
void yield_and_learn(CoreShare& share) {
  std::this_thread::yield();
  rusage usage{};
  ::getrusage(RUSAGE_THREAD, &usage);
  const bool crowded = usage.ru_nivcsw != share.switches;
  share.switches = usage.ru_nivcsw;
  share.stretch = crowded ? share.stretch / 8 : std::min(share.stretch * 2 + 1us, longest_stretch);
}

}  // namespace

bool Backoff::look_up(Clock::duration limit) {
  thread_local CoreShare share;
  latest_ = Clock::now();
  if (start_ == Clock::time_point{}) start_ = last_yield_ = latest_;
  if (spent() >= limit) return false;
  if (latest_ - last_yield_ >= share.stretch) {
    yield_and_learn(share);
    last_yield_ = Clock::now();
  }
  return true;
}

void SpinLock::lock_contended() {
  Backoff backoff;
  while (held_.load(std::memory_order_relaxed) || !try_lock()) {
    if (backoff.keep_spinning(100us)) continue;
    std::this_thread::sleep_for(50us);
  }
}

}  // namespace rdmalib
