// Which worker the Planner gives a task to, and where each of its inputs comes from.

#include <limits>

#include "rfaaslib/graph/planner.hpp"

namespace rfaas::detail {
namespace {

/// A worker gets another task that could start at once only while those that it has are quick.
/// Behind slow ones, the task could sit while another worker falls idle.
constexpr std::int64_t most_ready_cost = 2'000'000;

/// Rough nanoseconds for bringing inputs to a worker. They only have to rank the choices.
std::int64_t transfer_cost(const GraphWorker& worker, std::uint64_t bytes) {
  if (bytes == 0) return 0;
  return static_cast<std::int64_t>(worker.shares_memory() ? 100 + bytes / 64 : 1000 + bytes / 2);
}

enum Distance : std::uint8_t { SameProcess, SameHost, Remote, Mapped, None };

Distance distance_of(const Copy& copy, const WorkerRoute& from, const WorkerRoute& to) {
  if (copy.mapped) return Mapped;
  if (from.executor == to.executor) return SameProcess;
  return on_same_host(from, to) ? SameHost : Remote;
}

}  // namespace

Planner::Estimate& Planner::estimate_of(const Task& task) {
  // The last place is for moves.
  if (estimates_.size() <= functions_.size()) estimates_.resize(functions_.size() + 1);
  return task.is_move() ? estimates_.back() : estimates_[task.callee->index];
}

/// Returns the bytes of the task's inputs and when the last will end, and adds to each worker's
/// `local_bytes` those that it has.
std::pair<std::uint64_t, std::int64_t> Planner::weigh_inputs(Task& task) {
  std::uint64_t bytes = 0;
  std::int64_t inputs_end = latest_end_;
  for (const Edge& edge : task.edges()) {
    const Outcome& input = *edge.input->outcome;
    if (!edge.input->has_ended()) inputs_end = std::max(inputs_end, input.end);
    const std::uint64_t weight = input.size + 64;
    if (input.is_stored && input.size <= small_value) continue;
    bytes += weight;
    for (const Copy& copy : input.copies) workers_[copy.worker]->local_bytes += weight;
  }
  return {bytes, inputs_end};
}

/// A task that has its inputs goes where the least other work is ready. One that waits for them
/// goes where it could start first, by the estimated ends of the tasks that were sent before it.
GraphWorker* Planner::choose_worker(Task& task) {
  const bool is_ready = task.unfinished_inputs == 0;
  const std::int64_t cost = estimate_of(task).cost;
  const auto may_run = [&](const GraphWorker& worker) {
    return worker.is_held && worker.view.status == GraphWorker::Status::Serving &&
           !worker.view.refusal && (worker.view.state != WorkerState::Restoring || task.restores);
  };
  const auto has_room = [&](const auto& worker) {
    return may_run(*worker) && (worker->ready == 0 || worker->ready_cost + cost <= most_ready_cost);
  };
  if (is_ready && !task.restores && !task.is_move() && std::ranges::none_of(workers_, has_room)) {
    return nullptr;
  }

  const auto [bytes, inputs_end] = weigh_inputs(task);
  GraphWorker* best = nullptr;
  std::pair<std::int64_t, std::size_t> best_key{std::numeric_limits<std::int64_t>::max(), 0};
  for (const auto& worker : workers_) {
    const std::uint64_t local = std::exchange(worker->local_bytes, 0);
    if (!may_run(*worker)) continue;
    const Lane* lane = worker->view.lane;
    const bool has_call =
        is_ready && lane != nullptr && !lane->is_free() && driver_.has_slow_call(worker->index);
    const std::int64_t start = is_ready ? worker->ready_cost + (has_call ? most_ready_cost : 0)
                                        : std::max(worker->free_at, inputs_end);
    // Among idle workers, each takes its turn, so that results do not pile up on the first.
    const std::size_t turn = worker->index + (worker->index < next_choice_ ? workers_.size() : 0);
    const std::pair key(start + transfer_cost(*worker, bytes - local),
                        is_ready ? worker->sent * 2 * workers_.size() + turn : 0);
    if (key < best_key) {
      best_key = key;
      best = worker.get();
    }
  }
  if (best != nullptr && is_ready) next_choice_ = best->index + 1;
  return best;
}

/// A value comes from the nearest copy: in the same process, else on the same host, so that it
/// crosses the network once for each node. Among those that are equally near it comes from the one
/// whose turn is first, which makes a broadcast a tree. Throws Error if no link can be had.
void Planner::bring(Task& value, GraphWorker& to) {
  Outcome& outcome = *value.outcome;
  for (const Copy& copy : outcome.copies) {
    if (copy.worker == to.index) return;
  }
  const bool is_small = value.has_ended() ? outcome.size <= small_value : value.has_small_result;
  constexpr std::uint16_t last_turn = 1024;
  const std::uint16_t turns_per_hop = is_small ? 16 : 1;

  Copy* source = nullptr;
  std::pair<Distance, std::uint16_t> nearest{None, 0};
  if (outcome.is_stored) {
    nearest = {is_small || to.shares_memory() ? SameProcess : Remote, outcome.clients_turn};
  }
  for (Copy& copy : outcome.copies) {
    if (outcome.is_stored && nearest.first == SameProcess && source == nullptr) break;
    const Distance distance =
        is_small ? Remote : distance_of(copy, workers_[copy.worker]->view.route, to.view.route);
    if (std::pair(distance, copy.turn) < nearest) {
      nearest = {distance, copy.turn};
      source = &copy;
    }
  }

  Copy copy{to.index, static_cast<std::uint16_t>(nearest.second + turns_per_hop),
            to.shares_memory()};
  if (source == nullptr) {
    post(to).add_value(value.id, outcome.value);
    ++outcome.clients_turn;
  } else {
    GraphWorker& from = *workers_[source->worker];
    const PeerLinks::PeerLink link = links_.between(from, to);
    post(from).add(wire::SendRecord{value.id, link.id});
    copy.mapped = link.shares_memory;
    if (nearest.first == SameProcess) {
      copy.turn = last_turn;  // It costs nothing, and is no further source for other nodes.
    } else {
      ++source->turn;
    }
  }
  outcome.copies.push_back(copy);
}

/// Has a worker send the value to the client, as soon as it is there.
void Planner::fetch(Task& value) {
  const auto& copies = value.outcome->copies;
  if (resetting_ || copies.empty() || !fetches_.emplace(value.id, &value).second) return;
  ++value.consumers;
  const auto own = std::ranges::find(copies, false, &Copy::mapped);
  post(*workers_[(own != copies.end() ? *own : copies.front()).worker])
      .add(wire::SendRecord{value.id, wire::client_link});
}

}  // namespace rfaas::detail
