// How the Planner queues tasks and sends them. The other planner_*.cpp files have the rest.

#include "rfaaslib/graph/planner.hpp"

#include <algorithm>

namespace rfaas::detail {
namespace {

/// How many tasks the client runs ahead, for each worker.
constexpr std::size_t task_window = 2048;

}  // namespace

Planner::Planner(Driver& driver, const LeaseOptions& options,
                 std::chrono::milliseconds peer_timeout, bool is_traced)
    : driver_(driver),
      memory_limit_(options.memory_mib << 20),
      is_traced_(is_traced),
      proof_timeout_(proof_timeout_for(peer_timeout)),
      links_([this](GraphWorker& worker) -> link::ValueLink& { return post(worker); },
             options.transport, peer_timeout) {}

GraphWorker& Planner::worker(unsigned index) {
  while (workers_.size() <= index) {
    workers_.push_back(std::make_unique<GraphWorker>());
    workers_.back()->index = static_cast<unsigned>(workers_.size() - 1);
  }
  return *workers_[index];
}

link::ValueLink& Planner::post(GraphWorker& worker) {
  if (!worker.link) [[unlikely]] {
    // The link's id is only the client's way back to its worker.
    worker.link =
        std::make_shared<link::ValueLink>(worker.index, static_cast<Owner&>(*this), epoch_);
    worker.link->add(wire::ResetRecord{}, {}, true);
    driver_.connect(worker);
  }
  if (!std::exchange(worker.is_unflushed, true)) unflushed_.push_back(&worker);
  return *worker.link;
}

void Planner::on_connected(GraphWorker& worker, std::unique_ptr<rdmalib::Connection> connection) {
  worker.is_connected = true;
  post(worker).open(std::move(connection));
  links_.on_connected(worker);
  ++events_;
}

// --- Queueing.

void Planner::add_fence(Task& task, std::uint64_t sequence, bool is_reached) {
  std::deque<Fence>& fences = worker(task.named_worker).fences;
  if (fences.empty() || fences.back().sequence != sequence) {
    fences.push_back({.sequence = sequence, .first = last_id_ + 1});
  }
  ++fences.back().unfinished;
  fences.back().is_reached = is_reached;
  task.is_fenced = true;
}

void Planner::fence_reached(GraphWorker& worker, Fence& fence) {
  fence.is_reached = true;
  look_at_named(worker);
}

Task& Planner::submit(Task::Owner owner) {
  if (owner->deadline != base::never) deadlines_.emplace(owner->deadline, owner.get());
  if (const Callee* callee = owner->callee) {
    if (callee->index >= functions_.size()) functions_.resize(callee->index + 1);
    functions_[callee->index] = callee;
  }
  Task& task = *owner.release();
  task.id = ++last_id_;
  recycler_.expect_like(task);
  for (const Edge& edge : task.edges()) ++edge.input->consumers;
  if (task.restores) add_for_restoring(task);
  admit(task);
  return task;
}

void Planner::add_for_restoring(Task& task) {
  if (task.is_for_restoring) return;
  task.is_for_restoring = true;
  for_restoring_.push_back(&task);
  ++task.record_holders;
  if (task.has_ended()) return;
  if (!task.restores && task.current_phase() == Task::Phase::Queued) must_reset_ = true;
  task.restores = true;
  mark_as_restoring(task);
}

void Planner::end_restoring() {
  for (Task* task : std::exchange(for_restoring_, {})) {
    task->is_for_restoring = task->is_from_callback = false;
    if (--task->record_holders == 0) release(*task);
  }
}

/// What the callback waits for must not itself wait for the callback.
void Planner::mark_as_restoring(Task& task) {
  for (std::vector<Task*> left{&task}; !left.empty();) {
    Task& next = *left.back();
    left.pop_back();
    for (const Edge& edge : next.edges()) {
      if (edge.input->restores || edge.input->has_ended()) continue;
      edge.input->restores = true;
      left.push_back(edge.input);
      if (edge.input->current_phase() == Task::Phase::Queued) must_reset_ = true;
    }
  }
}

/// Takes a task that is Queued, and in no list.
void Planner::admit(Task& task) {
  task.unsent_inputs = task.unfinished_inputs = 0;
  for (Edge& edge : task.edges()) {
    const Task::Phase phase = edge.input->current_phase();
    if (phase >= Task::Phase::Done) continue;
    edge.next = std::exchange(edge.input->waiting, &edge);
    ++task.record_holders;
    ++task.unfinished_inputs;
    task.unsent_inputs += phase == Task::Phase::Queued ? 1 : 0;
  }
  if (task.restores) {
    restoring_.push_back(task);
  } else if (task.names_worker()) {
    worker(task.named_worker).named.push_back(task);
  } else if (task.unsent_inputs != 0 || resetting_) {
    blocked_.push_back(task);
  }
  promote(task);
}

/// Moves a task on in the client's queues, after one of its counts has reached 0.
void Planner::promote(Task& task) {
  if (resetting_ || task.unsent_inputs != 0) return;
  if (task.current_phase() == Task::Phase::Sent) {
    if (task.unfinished_inputs == 0) mark_ready(task);
  } else if (task.current_phase() != Task::Phase::Queued || task.restores) {
    return;
  } else if (task.names_worker()) {
    look_at_named(*workers_[task.named_worker]);
  } else {
    task.unlink();
    (task.unfinished_inputs == 0 ? ready_ : dependent_).push_back(task);
  }
}

void Planner::mark_ready(Task& task) {
  Outcome& outcome = *task.outcome;
  if (std::exchange(outcome.is_ready, true)) return;
  GraphWorker& worker = *workers_[outcome.worker];
  ++worker.ready;
  worker.ready_cost += outcome.cost;
}

void Planner::look_at_named(GraphWorker& worker) {
  if (!worker.named.empty() && !std::exchange(worker.named_may_go, true)) {
    named_to_look_at_.push_back(&worker);
  }
}

// --- Sending.

const Error* Planner::refusal_of_all() const {
  const auto refuses = [](const auto& worker) {
    return worker->view.refusal || worker->view.status == GraphWorker::Status::Retiring;
  };
  if (workers_.empty() || !std::ranges::all_of(workers_, refuses)) return nullptr;
  const std::optional<Error>& first = workers_.front()->view.refusal;
  return first ? &*first : nullptr;
}

/// Ends a task whose input has failed, or that this worker, if there is one, must not run.
bool Planner::fail_if_unable_to_run(Task& task, const GraphWorker* worker) {
  for (const Edge& edge : task.edges()) {
    if (edge.input->current_phase() != Task::Phase::Failed) continue;
    fail(task, edge.input->outcome->error);
    return true;
  }
  if (worker == nullptr || !task.needs_state || worker->view.state == WorkerState::Intact ||
      (worker->view.state == WorkerState::Restoring && task.is_from_callback)) {
    return false;
  }
  fail(task, ErrorCode::StateLost,
       "needs the state of worker " + std::to_string(worker->index) +
           ", which has restarted (restore it with Lease::on_worker_start)");
  return true;
}

void Planner::send(Task& task, GraphWorker& worker) {
  if (fail_if_unable_to_run(task, &worker)) return;
  std::int64_t start = std::max(worker.free_at, latest_end_);
  try {
    for (const Edge& edge : task.edges()) {
      bring(*edge.input, worker);
      if (!edge.input->has_ended()) start = std::max(start, edge.input->outcome->end);
    }
  } catch (const Error& error) {
    fail(task, error.code(), std::string("was not called: ") + error.what());
    return;
  }
  const bool keeps_order = task.names_worker();
  post(worker).add(wire::TaskRecord{task.id, task.is_move() ? wire::TaskRecord::no_function
                                                            : task.callee->index},
                   task.arguments(), keeps_order);
  if (!task.is_move() && (task.callee->has_state || task.needs_state))
    driver_.sent_stateful(worker.index);

  const Estimate& estimate = estimate_of(task);
  task.outcome = recycler_.make_outcome();
  Outcome& outcome = *task.outcome;
  outcome.copies.push_back({worker.index});
  outcome.size = estimate.size;
  outcome.cost = estimate.cost;
  outcome.end = worker.free_at = start + estimate.cost;
  outcome.worker = worker.index;
  ++worker.sent;
  worker.sent_named += keeps_order ? 1 : 0;
  task.unlink();
  with_workers_.push_back(task);
  sent_.emplace(task.id, &task);
  task.enter(Task::Phase::Sent);
  if (task.unfinished_inputs == 0) mark_ready(task);
  if (task.readers != 0 && estimate.size > wire::tiny_value) fetch(task);

  // The newest edge comes first, and the oldest consumer should be queued first.
  Edge* reversed = nullptr;
  while (Edge* edge = task.waiting)
    task.waiting = std::exchange(edge->next, std::exchange(reversed, edge));
  task.waiting = reversed;
  for (const Edge* edge = reversed; edge != nullptr; edge = edge->next) {
    if (--edge->consumer->unsent_inputs == 0) promote(*edge->consumer);
  }
}

/// Each of these three returns whether any task has left its queue.
bool Planner::send_named() {
  using Status = GraphWorker::Status;
  bool any = false;
  while (!named_to_look_at_.empty()) {
    GraphWorker& worker = *named_to_look_at_.back();
    named_to_look_at_.pop_back();
    worker.named_may_go = false;
    const WorkerView& view = worker.view;
    const bool takes_tasks = worker.is_held && view.state != WorkerState::Restoring &&
                             (view.status == Status::Serving || view.status == Status::Retiring);
    for (; !worker.named.empty(); any = true) {
      Task& task = worker.named.front();
      if (view.refusal) {
        fail(task, std::make_shared<Error>(*view.refusal));
        continue;
      }
      if (task.unsent_inputs != 0) break;
      if (fail_if_unable_to_run(task, nullptr)) continue;
      const auto later = std::ranges::upper_bound(worker.fences, task.id, {}, &Fence::first);
      if (!takes_tasks || worker.sent_named >= task_window ||
          (task.is_fenced && !std::prev(later)->is_reached)) {
        break;
      }
      send(task, worker);
    }
  }
  return any;
}

bool Planner::send_restoring() {
  bool any = false;
  while (!restoring_.empty() && restoring_.front().unsent_inputs == 0) {
    Task& task = restoring_.front();
    GraphWorker* worker =
        task.names_worker() ? &this->worker(task.named_worker) : choose_worker(task);
    const Error* refusal = task.names_worker()
                               ? (worker->view.refusal ? &*worker->view.refusal : nullptr)
                               : refusal_of_all();
    if (refusal != nullptr) {
      fail(task, std::make_shared<Error>(*refusal));
    } else if (worker != nullptr && worker->is_held &&
               worker->view.status != GraphWorker::Status::Absent) {
      send(task, *worker);
    } else {
      break;
    }
    any = true;
  }
  return any;
}

bool Planner::send_queued(TaskList& queue) {
  bool any = false;
  for (; !queue.empty(); any = true) {
    Task& task = queue.front();
    if (&queue == &dependent_ && sent_.size() >= task_window * workers_.size()) break;
    if (GraphWorker* worker = choose_worker(task)) {
      send(task, *worker);
    } else if (const Error* refusal = refusal_of_all()) {
      fail(task, std::make_shared<Error>(*refusal));
    } else if (!fail_if_unable_to_run(task, nullptr)) {
      break;
    }
  }
  return any;
}

void Planner::send_all() {
  for (bool any = true; any;) {
    any = send_restoring();
    any = send_named() || any;
    any = send_queued(ready_) || any;
    any = send_queued(dependent_) || any;
  }
}

void Planner::advance() {
  if (!closed_) {
    do {
      if (must_reset_ || (leaving_ != 0 && must_check_on_leaving())) reset();
      if (resetting_ && proof_deadline_ != base::never) end_overdue();
      if (resetting_ && std::ranges::none_of(workers_, &GraphWorker::awaits_reset)) replan();
      if (!resetting_) send_all();
    } while (leaving_ != 0 && must_check_on_leaving());
  }
  release_unneeded();
  if (!short_of_memory_.empty() && !closed_) answer_shortages();
  if (history_bytes_ != 0 && !resetting_ && !closed_) cut_history();
}

}  // namespace rfaas::detail
