// When a TaskRunner polls, spins and sleeps, and how its service thread stands in for the worker.

#include <sched.h>

#include "executor/affinity.hpp"
#include "executor/tasks/task_runner.hpp"

namespace rfaas::executor {

using namespace std::chrono_literals;
using base::MutableBytes;

// --- The worker's thread.

void TaskRunner::take_over() {
  lock_.lock();
  turns_.store(turns_.load(std::memory_order_relaxed) + 1, std::memory_order_relaxed);
  if (service_parked_.load(std::memory_order_relaxed)) [[unlikely]] {
    service_parked_ = false;
    service_bell_.ring();
  }
}

/// A report may wake the client, which takes a core from some worker. So reports are held until
/// half of the tasks are done, which gives the client time to send more, and if it sends none,
/// until all are. They are never held for long.
void TaskRunner::report_if_due(std::int64_t now) {
  const std::size_t unreported = exchange_.unreported();
  if (unreported == 0) return;
  const std::size_t pending = exchange_.pending();
  const std::int64_t longest = (pending > 64 ? 2000 : 500) * ticks_per_microsecond_;
  if (pending == 0 || (unreported >= pending && exchange_.has_new_tasks()) ||
      now - oldest_report_ > longest) {
    exchange_.flush_reports();
  }
}

/// Two workers that depend on each other and share a core take turns. With more workers than
/// cores that never ends, so the pauses between moves grow.
void TaskRunner::leave_crowded_core() {
  const std::int64_t now = ticks();
  if (now < next_move_) return;
  const std::vector<std::uint16_t> cpus = exchange_.busy_cpus();
  const std::int64_t shortest = 200 * ticks_per_microsecond_;
  const bool persists = now - next_move_ < pause_between_moves_;
  pause_between_moves_ = persists ? std::min(2 * pause_between_moves_, 512 * shortest) : shortest;
  next_move_ = now + pause_between_moves_;
  if (cpus.front() == ::sched_getcpu()) migrate(cpus.front(), cpus);
}

/// A poll of everything may be many system calls, so the pause between two grows with their cost.
MutableBytes TaskRunner::poll_all_if_due(rdmalib::Connection& calls) {
  constexpr std::int64_t pause_per_cost = 64;
  if (host_.meter->last_tick() < next_poll_) return {};
  const std::int64_t start = ticks();
  const bool any = exchange_.poll();
  const MutableBytes request = calls.poll();
  const std::int64_t end = ticks();
  if (!any) {
    pause_between_polls_ = std::clamp(pause_per_cost * (end - start), 10 * ticks_per_microsecond_,
                                      250 * ticks_per_microsecond_);
  }
  next_poll_ = end + pause_between_polls_;
  return request;
}

/// Returns early only with a request.
MutableBytes TaskRunner::run_ready(rdmalib::Connection& calls) {
  while (exchange_.has_ready()) {
    exchange_.set_cpu(static_cast<std::uint16_t>(::sched_getcpu()));
    run_next();
    if (exchange_.crowding() == Exchange::Crowding::ThisMoves) leave_crowded_core();
    if (const MutableBytes request = poll_all_if_due(calls); !request.empty()) return request;
  }
  return {};
}

/// Each poll may be a system call, so unless it is to look at `all`, it looks only where the next
/// thing is likely to come from. It stops as soon as a task is ready.
inline MutableBytes TaskRunner::poll_likeliest(rdmalib::Connection& calls, bool all) {
  const bool awaits_inputs = exchange_.pending() != 0;
  if (awaits_inputs || all) exchange_.poll_peers();
  if (exchange_.has_ready() || (awaits_inputs && !all)) return {};
  if (const MutableBytes request = calls.poll(); !request.empty()) return request;
  exchange_.poll_client();
  if (all && !exchange_.has_ready()) report_if_due(ticks());
  return {};
}

/// Returns with a request, with a task ready, or when it is time to sleep.
MutableBytes TaskRunner::spin(rdmalib::Connection& calls) {
  constexpr unsigned seldom = 16;
  constexpr base::Clock::duration stretch = 2ms;
  for (base::Clock::duration idle{}; idle < host_.hot_timeout;) {
    const base::Clock::duration limit = std::min(stretch, host_.hot_timeout - idle);
    // Even on a contested core it outlasts a peer's wake-up, or the two would put each other to
    // sleep at every step.
    const base::Clock::duration least =
        exchange_.pending() != 0 && exchange_.crowding() == Exchange::Crowding::None ? 60us : 0us;
    base::Backoff backoff;
    unsigned round = 0;
    do {
      const MutableBytes request = poll_likeliest(calls, ++round % seldom == 0);
      if (!request.empty() || exchange_.has_ready()) return request;
    } while (backoff.worth_spinning(limit) || (backoff.spent() < std::min(limit, least)));
    host_.meter->count_polling(ticks());
    if (backoff.spent() < limit || base::Backoff::core_is_shared()) break;
    idle += backoff.spent();
  }
  return {};
}

void TaskRunner::sleep_on_links(int other, base::Deadline deadline) {
  report_if_due(ticks());
  if (exchange_.arm(waiter_, workers_bell_)) {
    if (exchange_.unreported() != 0) deadline = std::min(deadline, base::after(500us));
    if (exchange_.awaits_room()) deadline = std::min(deadline, base::after(2ms));
    worker_sleeps_ = true;
    waiter_.sleep({workers_bell_.descriptor(), other}, deadline);
    worker_sleeps_ = false;
    if (service_parked_.exchange(false)) service_bell_.ring();
    workers_bell_.clear();
  }
  waiter_.finish();
}

MutableBytes TaskRunner::sleep(rdmalib::Connection& calls) {
  constexpr auto slab_lifetime = 2s;
  MutableBytes request;
  for (base::Deadline trim_at = base::after(slab_lifetime); !exchange_.has_ready();) {
    calls.arm();
    request = calls.poll();
    if (!request.empty()) break;
    sleep_on_links(calls.wake_descriptor(), trim_at);
    if (exchange_.poll()) {
      if (host_.hot_timeout > 0ns) break;
      trim_at = base::after(slab_lifetime);
    } else if (base::Clock::now() >= trim_at) {
      context_.store.trim();
      trim_at = base::never;
    }
  }
  host_.meter->resume(ticks());
  return request;
}

MutableBytes TaskRunner::run_until_request(rdmalib::Connection& calls) {
  take_over();
  MutableBytes request;
  try {
    // Even a worker that always has its next call waiting gives its tasks a turn now and then.
    if (host_.meter->last_tick() > next_poll_ + 100 * ticks_per_microsecond_) {
      next_poll_ = host_.meter->last_tick();
      exchange_.poll();
    }
    if (!exchange_.has_ready()) request = calls.poll();
    while (request.empty()) {
      request = run_ready(calls);
      if (request.empty()) request = spin(calls);
      if (request.empty() && !exchange_.has_ready()) request = sleep(calls);
    }
    if (exchange_.unreported() != 0) exchange_.flush_reports();
  } catch (...) {
    lock_.unlock();
    throw;
  }
  lock_.unlock();
  return request;
}

// --- The service thread.

void TaskRunner::serve_links() {
  constexpr auto tick = 2ms;
  link::LinkWaiter waiter;
  for (std::uint32_t seen = turns_; !stopping_; seen = turns_) {
    base::Deadline deadline = base::after(tick);
    if (worker_sleeps_) {
      service_parked_ = true;
      if (worker_sleeps_) deadline = base::never;
    }
    const bool rung =
        !service_wanted_ && base::wait_for(service_bell_.descriptor(), POLLIN, deadline);
    service_bell_.clear();
    if (service_wanted_.exchange(false)) {
      seen = turns_;
    } else if (rung) {
      continue;
    }
    // The worker has been in one function since the last tick. This goes on until it is back.
    while (!stopping_ && turns_ == seen && lock_.try_lock()) {
      exchange_.poll();
      exchange_.flush_reports();
      if (exchange_.arm(waiter, service_bell_)) {
        const base::Deadline until = exchange_.awaits_room() ? base::after(tick) : base::never;
        service_parked_ = true;
        lock_.unlock();
        waiter.sleep({service_bell_.descriptor()}, until);
        service_bell_.clear();
        if (!lock_.try_lock()) {
          waiter.abandon();
          break;
        }
        service_parked_ = false;
      }
      waiter.finish();
      lock_.unlock();
    }
  }
}

}  // namespace rfaas::executor
