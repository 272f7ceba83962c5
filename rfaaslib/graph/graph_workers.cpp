// A Graph's dealings with the call engine: which workers there are, the client's links to them, and
// the order between named calls and named tasks.

#include <fmt/core.h>

#include "base/text.hpp"
#include "rfaaslib/graph/graph.hpp"
#include "rfaaslib/threads.hpp"

namespace rfaas::detail {

// --- Workers.

void Graph::wake_connector() {
  ++connector_wakeups_;
  wake_all(&connector_wakeups_);
}

void Graph::follow_workers() {
  using Status = WorkerView::Status;
  workers_changed_ = false;
  std::vector<std::pair<WorkerView, bool>> views;
  engine_.update([&](Dispatcher& dispatcher) RFAAS_NO_LOCK_ANALYSIS {  // The lock is still held.
    const Scheduler& scheduler = dispatcher.scheduler();
    for (unsigned index = 0; index < dispatcher.workers_ever(); ++index) {
      RemoteWorker& remote = dispatcher.worker(index);
      WorkerView view{Status::Absent, remote.state, scheduler.refusal(index), remote.route,
                      &remote.lane};
      if (remote.usable && !scheduler.is_open(index)) {
        view.status = Status::Draining;
      } else if (remote.usable) {
        view.status = index < scheduler.size() ? Status::Serving : Status::Retiring;
      }
      const GraphWorker& known = planner_.worker(index);
      const bool is_vacated = known.link && known.view.route.executor == view.route.executor;
      const bool is_held = known.is_held || (view.status == Status::Serving && !is_vacated);
      remote.is_held = is_held;
      views.emplace_back(std::move(view), is_held);
    }
  });
  for (unsigned index = 0; index < views.size(); ++index) {
    planner_.update(planner_.worker(index), std::move(views[index].first), views[index].second);
  }
}

bool Graph::on_executor_ended(unsigned worker, const TaskLoss& loss) {
  const Lock lock(mutex_);
  if (!started_ || closed_) return false;
  openings_.erase(worker);
  const bool any_started = planner_.on_lost(planner_.worker(worker), loss);
  follow_workers();
  advance(true);
  note_activity();
  return any_started;
}

void Graph::stop_executor(GraphWorker& worker) { worker.view.route.executor->stop_for_a_call(); }

void Graph::vacated(GraphWorker& worker) {
  engine_.update([&](Dispatcher& dispatcher) { dispatcher.worker(worker.index).is_held = false; });
}

bool Graph::has_slow_call(unsigned worker) {
  return engine_.update([&](Dispatcher& dispatcher) {
    const Lane& lane = dispatcher.worker(worker).lane;
    return dispatcher.scheduler().has_slow_call(worker) || !(lane.is_acquired() || lane.is_free());
  });
}

void Graph::sent_stateful(unsigned worker) {
  engine_.update([&](Dispatcher& dispatcher) { dispatcher.worker(worker).note_state(); });
}

void Graph::ended(const Task& task, const wire::ReportRecord* report) {
  const Error* error = task.outcome->error.get();
  const auto submitted = submitted_at_.extract(task.id);  // One that is made again has none.
  engine_.update([&](Dispatcher& dispatcher) {
    if (error != nullptr) dispatcher.failures().add(*error);
    if (Trace* trace = dispatcher.trace()) {
      trace->task_ended(*task.callee, task.outcome->worker, submitted ? submitted.mapped() : now(),
                        report, error);
    }
  });
}

// --- Fences.

void Graph::add_fence(Task& task) {
  const unsigned index = task.named_worker;
  if (const unsigned size = engine_.size(); index >= size) throw_no_such_worker(index, size);
  if (task.restores) return;  // All other calls wait for it as it is.
  const auto [sequence, is_reached] = engine_.update([&](Dispatcher& dispatcher) {
    const std::uint64_t fence = dispatcher.add_fence(index);
    return std::pair(fence, dispatcher.scheduler().has_reached(index, fence));
  });
  planner_.add_fence(task, sequence, is_reached);
  if (!is_reached && !std::exchange(has_unreached_fence_, true)) wake_connector();
}

void Graph::remove_fence(unsigned worker, std::uint64_t sequence) {
  engine_.update([&](Dispatcher& dispatcher) { dispatcher.remove_fence(worker, sequence); });
}

/// Returns whether any is still to be reached.
bool Graph::check_fences() {
  bool any = false;
  for (const auto& worker : planner_.workers()) {
    for (Fence& fence : worker->fences) {
      if (fence.is_reached) continue;
      if (!engine_.update([&](Dispatcher& dispatcher) {
            return dispatcher.scheduler().has_reached(worker->index, fence.sequence);
          })) {
        any = true;
        break;
      }
      planner_.fence_reached(*worker, fence);
    }
  }
  return any;
}

// --- Connecting.

void Graph::connect(GraphWorker& worker) {
  if (worker.is_connected || openings_.contains(worker.index)) return;
  const WorkerRoute& route = worker.view.route;
  // The client may have many others to dial first.
  wire::LinkOrder order{
      .transport = route.kind,
      .timeout = std::max<std::chrono::milliseconds>(peer_timeout_, std::chrono::minutes(1))};
  if (route.cards) order.card = route.cards->node;
  base::fill_random(order.token);
  engine_.update([&](Dispatcher& dispatcher) {
    if (dispatcher.worker(worker.index).route.executor != route.executor) return;
    dispatcher.open_link(worker.index, wire::encode(order));
  });
  openings_[worker.index] = {std::move(order), route.executor};
  wake_connector();
}

/// Dials one worker that has said where it listens. False if there is none.
bool Graph::dial_next(Lock& lock) {
  std::optional<wire::Blob> answer;
  const auto answered = std::ranges::find_if(openings_, [&](const auto& opening) {
    answer = engine_.update([&](Dispatcher& dispatcher) {
      return dispatcher.worker(opening.first).lane.take_link_answer();
    });
    return answer.has_value();
  });
  if (!answer) return false;
  const auto [index, opening] = *answered;
  const WorkerRoute route = planner_.worker(index).view.route;
  descriptors_[index] = reserve_descriptors_(route.transport);

  std::unique_ptr<rdmalib::Connection> connection;
  std::string failure;
  without(lock, [&, &token = opening.order.token] {
    try {
      const auto news = wire::decode<wire::LinkNews>(*answer);
      const wire::WorkerAddress& at = news.address;
      rdmalib::TransportOptions options = route.options;
      if (route.cards) options.card = route.cards->client;
      failure = news.failure;
      if (failure.empty()) {
        connection = rdmalib::connect(
            {route.kind, at.tcp ? route.node_address : at.address, at.port, at.tcp}, token,
            base::after(peer_timeout_), options);
      }
    } catch (const std::exception& error) {
      failure = error.what();
    }
  });
  const auto found = openings_.find(index);
  if (found == openings_.end() || found->second.executor != opening.executor) return true;
  openings_.erase(found);
  GraphWorker& worker = planner_.worker(index);
  if (connection) {
    if (worker.is_held) planner_.on_connected(worker, std::move(connection));
  } else if (!opening.is_second) {
    // If its executor has just died, this attempt finds that out, and its tasks are moved.
    connect(worker);
    openings_[index].is_second = true;
  } else {
    planner_.on_unreachable(
        worker, Error(ErrorCode::TransportUnavailable,
                      fmt::format("cannot link to worker {} on {}: {}", index,
                                  to_string(route.transport), base::printable(failure))));
  }
  advance(true);
  note_activity();
  return true;
}

/// A busy worker answers late, and nothing tells of that or of a fence that has been reached. So
/// while it waits for either it looks again, after pauses that grow.
void Graph::connect_workers() {
  using namespace std::chrono_literals;
  base::Clock::duration pause{};
  Lock lock(mutex_);
  for (std::uint32_t seen = 0; !closed_;) {
    const std::uint32_t wakeups = connector_wakeups_;
    pause = std::exchange(seen, wakeups) != wakeups
                ? 20us
                : std::min<base::Clock::duration>(2 * pause + 20us, 2ms);
    if (workers_changed_) follow_workers();
    std::erase_if(openings_, [&](const auto& opening) RFAAS_REQUIRES(mutex_) {
      return planner_.worker(opening.first).view.route.executor != opening.second.executor;
    });
    if (!openings_.empty() || has_unreached_fence_) {
      engine_.update([](Dispatcher& dispatcher) { dispatcher.poll_all(); });
      has_unreached_fence_ = check_fences();
    }
    advance(true);
    note_activity();
    if (dial_next(lock)) continue;
    const bool waits = !openings_.empty() || has_unreached_fence_;
    lock.unlock();
    sleep_while(&connector_wakeups_, wakeups, waits ? base::after(pause) : base::never);
    lock.lock();
  }
}

}  // namespace rfaas::detail
