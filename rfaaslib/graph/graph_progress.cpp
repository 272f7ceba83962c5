// Who polls a Graph's links, who spins, and who sleeps.

#include "rfaaslib/graph/graph.hpp"

namespace rfaas::detail {

void Graph::note_activity() {
  is_in_use_ = true;
  if (std::exchange(progress_sleeps_, false) && progress_bell_) progress_bell_->ring();
}

void Graph::poll() {
  if (closed_) return;
  for (const auto& worker : planner_.workers()) {
    if (!worker->link) continue;
    worker->link->poll();
    const std::optional<std::string>& failure = worker->link->failure();
    if (failure && worker->is_held && !std::exchange(worker->is_failure_reported, true)) {
      worker->view.route.executor->on_connection_failed(*failure);
    }
  }
  if (planner_.next_expiry() != base::never) planner_.expire(now());
  advance(true);
}

/// False if there is something to do, and so no time to sleep.
bool Graph::watch_links(link::LinkWaiter& waiter) {
  return std::ranges::all_of(planner_.workers(), [&](const auto& worker) {
    if (!worker->link) return true;
    return waiter.watch(worker->link) &&
           (!worker->link->failure() || !worker->is_held || worker->is_failure_reported);
  });
}

/// With many tasks under way, the answer is not about to come, and the core is a worker's.
void Graph::lead(Lock& lock, const std::function<bool()>& done, base::Deadline deadline) {
  constexpr auto longest_spin = std::chrono::microseconds(50);
  for (base::Backoff backoff; planner_.sent() <= 2 * planner_.workers().size() && !done();) {
    bool goes_on = false;
    without(lock, [&] { goes_on = backoff.worth_spinning(longest_spin); });
    poll();
    if (!goes_on) break;
  }
  while (!done() && (deadline == base::never || now() < deadline)) {
    if (watch_links(leaders_waiter_)) {
      const base::Deadline until = std::min(deadline, planner_.next_expiry());
      leader_sleeps_ = true;
      without(lock, [&] { leaders_waiter_.sleep({leaders_bell_->descriptor()}, until); });
      if (!std::exchange(leader_sleeps_, false)) leaders_bell_->clear();
    }
    leaders_waiter_.finish();
    poll();
  }
}

bool Graph::wait(Lock& lock, const std::function<bool()>& done, base::Deadline deadline) {
  note_activity();
  poll();
  while (!done()) {
    if (deadline != base::never && now() >= deadline) return false;
    if (has_leader_) {
      ++followers_;
      // Built against glibc before 2.30, the wait overflows on `never` and returns at once.
      changed_.wait_until(lock, std::min(deadline, base::Clock::now() + std::chrono::hours(1)));
      --followers_;
      continue;
    }
    has_leader_ = true;
    lead(lock, done, deadline);
    has_leader_ = false;
    if (followers_ != 0) changed_.notify_all();
    note_activity();
  }
  return true;
}

bool Graph::wait(const std::function<bool()>& done, base::Deadline deadline) {
  engine_.check_process();
  Lock lock(mutex_);
  return wait(lock, done, deadline);
}

bool Graph::watch(Task& task) {
  const Lock lock(mutex_);
  task.is_watched = !task.has_ended();
  return task.is_watched;
}

std::vector<Task*> Graph::collect_watched() {
  Lock lock(mutex_);
  const auto has_news = [this]() RFAAS_REQUIRES(mutex_) {
    return closed_ || !planner_.watched_and_ended().empty();
  };
  if (!started_ && !closed_) start();
  if (!has_news()) wait(lock, has_news, base::never);
  return std::exchange(planner_.watched_and_ended(), {});
}

/// While the program's own threads come by, it only looks in every millisecond, since to be woken
/// by each report would take a core from them or from a worker.
void Graph::make_progress() {
  link::LinkWaiter waiter;
  Lock lock(mutex_);
  while (!closed_) {
    poll();
    const bool ticks = std::exchange(is_in_use_, false) && !has_leader_;
    if (ticks || has_leader_ || watch_links(waiter)) {
      const base::Deadline until =
          ticks ? base::after(std::chrono::milliseconds(1)) : planner_.next_expiry();
      progress_sleeps_ = !ticks;
      lock.unlock();
      waiter.sleep({progress_bell_->descriptor()}, until);
      lock.lock();
      if (!std::exchange(progress_sleeps_, false) && !ticks) progress_bell_->clear();
    }
    waiter.finish();
  }
}

}  // namespace rfaas::detail
