// How a Worker waits for a request that does not come at once. worker.cpp has the rest.

#include <sched.h>

#include "executor/worker.hpp"

namespace rfaas::executor {
namespace {

using namespace std::chrono_literals;
using base::Backoff;
using base::Clock;

/// A worker spins in stretches, so that the time is on record even if the process is killed.
constexpr Clock::duration first_spin = 1ms;
constexpr Clock::duration spin_stretch = 2ms;

/// How long a worker that has been idle for a stretch leaves a shared core to the others.
constexpr Clock::duration idle_pause = 20ms;

/// How long an idle worker keeps its large buffers.
constexpr Clock::duration buffer_lifetime = 2s;

}  // namespace

void Worker::note_cpu() { cpu_ = static_cast<wire::Cpu>(::sched_getcpu()); }

[[gnu::noinline]] base::MutableBytes Worker::wait_for_request() {
  Backoff first = Backoff::after_free_polls();
  while (hot_timeout_ > 0ns && first.worth_spinning(std::min(hot_timeout_, first_spin))) {
    if (const auto message = connection_->poll(); !message.empty()) return message;
  }
  for (Clock::duration idle = first.spent(); idle < hot_timeout_;) {
    meter_.count_polling(ticks());
    if (idle > buffer_lifetime && buffers_.large()) buffers_.release();

    const auto stopped = Clock::now();
    Clock::duration pause = Backoff::contested_until() - stopped;
    if (idle >= spin_stretch && Backoff::core_is_shared()) pause = std::max(pause, idle_pause);
    if (pause > 0ns) {
      connection_->sleep(stopped + std::min(pause, hot_timeout_ - idle));
      meter_.resume(ticks());
      idle += Clock::now() - stopped;
    }

    Backoff backoff;
    do {
      if (const auto message = connection_->poll(); !message.empty()) return message;
    } while (backoff.worth_spinning(std::min(hot_timeout_ - idle, spin_stretch)));
    idle += backoff.spent();
  }
  if (hot_timeout_ > 0ns) meter_.count_polling(ticks());
  return sleep_for_request();
}

base::MutableBytes Worker::sleep_for_request() {
  base::Deadline release_at = buffers_.large() ? base::after(buffer_lifetime) : base::never;
  while (true) {
    connection_->sleep(release_at);
    if (const auto message = connection_->poll(); !message.empty()) {
      meter_.resume(ticks());
      return message;
    }
    if (release_at != base::never && Clock::now() >= release_at) {
      buffers_.release();
      release_at = base::never;
    }
  }
}

}  // namespace rfaas::executor
