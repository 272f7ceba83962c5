// How the Planner handles lost and leaving workers, broken links and timeouts: by a reset.

#include <fmt/core.h>

#include <algorithm>

#include "base/text.hpp"
#include "rfaaslib/graph/planner.hpp"

namespace rfaas::detail {
namespace {

using TaskPhase = Task::Phase;

/// The later rounds are for what the first could not move.
constexpr unsigned most_evacuations = 3;

constexpr std::uint8_t most_task_moves = 8;

const char* why_not_again(const Task& task) {
  if (task.retries == 0) return "it was submitted with no retries";
  if (task.callee->has_state && !task.needs_state) {
    return "it uses its worker's state, and was submitted without needs_state";
  }
  return "the record of how it was made had outgrown its limit";
}

}  // namespace

// --- What sets a reset off.

void Planner::expire(base::Deadline now) {
  while (!deadlines_.empty() && deadlines_.begin()->first <= now) {
    Task& task = *deadlines_.extract(deadlines_.begin()).value().second;
    task.deadline = base::never;
    task.is_overdue = true;
    if (task.current_phase() == TaskPhase::Queued) {
      fail(task, ErrorCode::Timeout, "timed out before it was sent");
    } else {
      must_reset_ = true;
      proof_deadline_ = std::min(proof_deadline_, now + proof_timeout_);
    }
  }
}

/// During a reset, so that no timeout waits for another worker. With no answer from its own, a task
/// counts as started.
void Planner::end_overdue() {
  const bool is_late = driver_.now() >= proof_deadline_;
  bool any_left = false;
  for (auto at = with_workers_.begin(); at != with_workers_.end();) {
    Task& task = *at++;
    GraphWorker& worker = *workers_[task.outcome->worker];
    if (!task.is_overdue || worker.is_stopping) continue;
    if (worker.awaits_reset ? is_late : worker.running == task.id) {
      worker.is_stopping = true;
      driver_.stop_executor(worker);
    } else if (worker.awaits_reset) {
      any_left = true;
    } else {
      fail(task, ErrorCode::Timeout, "timed out before it had started");
    }
  }
  if (!any_left) proof_deadline_ = base::never;
}

void Planner::drop_link(GraphWorker& worker) {
  links_.forget(worker, false);
  if (worker.link) worker.link->close();
  worker.link.reset();
  worker.is_connected = worker.awaits_reset = worker.is_failure_reported = false;
  worker.inventory.clear();
  worker.running = 0;
  worker.runs_reported = worker.sync = 0;
  worker.is_stopping = false;
  worker.evacuations = 0;
}

void Planner::update(GraphWorker& worker, WorkerView view, bool is_held) {
  const bool was_leaving = worker.is_leaving();
  const bool was_restoring = worker.view.state == WorkerState::Restoring;
  // A failing executor keeps its route until it is lost.
  if (worker.is_held && !view.route.executor) view.route = worker.view.route;
  if (!worker.is_held && worker.link && view.route.executor != worker.view.route.executor) {
    drop_link(worker);
  }
  worker.view = std::move(view);
  worker.is_held = is_held;
  leaving_ += (worker.is_leaving() ? 1U : 0U) - (was_leaving ? 1U : 0U);
  const bool begins_restoring = !was_restoring && worker.view.state == WorkerState::Restoring;
  if (worker.sent != 0 && (begins_restoring || (!was_leaving && worker.is_leaving()))) {
    must_reset_ = true;
  }
  look_at_named(worker);
}

void Planner::on_unreachable(GraphWorker& worker, const Error& error) {
  reset();
  drop_link(worker);
  const auto shared = std::make_shared<const Error>(error);
  for (auto at = with_workers_.begin(); at != with_workers_.end();) {
    if (Task& task = *at++; task.outcome->worker == worker.index) fail(task, shared);
  }
}

/// Counts the loss against the task's retries, or fails the task.
bool Planner::may_run_again(Task& task, Loss verdict, bool started) {
  const bool is_bystander = verdict.kind == Loss::Kind::Bystander;
  // Such moves are counted: a task whose inputs crash every executor as they arrive would otherwise
  // move for ever.
  if (!started &&
      (is_bystander || !task.outcome->is_ready || ++task.suspect_moves <= most_task_moves)) {
    return true;
  }
  if (verdict.kind == Loss::Kind::Suspect && task.retries_used < task.retries) {
    ++task.retries_used;
    return true;
  }
  if (is_bystander && task.retries > 0) return true;
  fail(task, std::make_shared<Error>(std::move(*verdict.error)));
  return false;
}

bool Planner::on_lost(GraphWorker& worker, const TaskLoss& loss) {
  // Its last reports may still be in the link.
  for (unsigned polls = 0; polls < 4 * rdmalib::ring_slots && worker.link && worker.link->poll();) {
    ++polls;
  }
  const bool had_link = worker.link != nullptr;
  const bool was_connected = worker.is_connected;
  const std::uint64_t reported = worker.runs_reported;
  drop_link(worker);
  leaving_ -= worker.is_leaving() ? 1U : 0U;
  worker.is_held = false;
  worker.view.status = GraphWorker::Status::Absent;
  if (!had_link) return false;
  reset();

  // A function can write over its worker's record, so one that contradicts the reports is no proof.
  const wire::TaskProgress progress = loss.progress.value_or(wire::TaskProgress{});
  const bool is_proof = !was_connected || (loss.progress && progress.started >= reported);
  const bool has_unreported = progress.started > reported + (progress.running != 0 ? 1 : 0);
  bool any_started = false;
  for (auto at = with_workers_.begin(); at != with_workers_.end();) {
    Task& task = *at++;
    if (task.outcome->worker != worker.index) continue;
    const bool was_running = task.id == progress.running;
    const bool started =
        !is_proof || was_running || (has_unreported && task.id <= progress.highest);
    any_started = any_started || started;
    if (task.is_overdue && started) {
      fail(task, ErrorCode::Timeout, "timed out and its executor was stopped");
      continue;
    }
    if (!task.is_move() && (started || progress.running == 0) &&
        !may_run_again(task, loss.judge(task.callee->name, was_running), started)) {
      continue;
    }
    take_back(task);
    task.unlink();
    task.enter(TaskPhase::Queued);
    blocked_.push_back(task);
  }
  return any_started;
}

/// Nothing is sent until all workers have answered, so a reset that is under way also covers any
/// later cause.
void Planner::reset() {
  must_reset_ = false;
  if (std::exchange(resetting_, true)) return;
  ++epoch_;
  for (const auto& worker : workers_) {
    worker->running = 0;
    if (worker->link && !worker->is_connected) {
      drop_link(*worker);  // It may be busy for long, and has heard nothing yet.
    } else if (worker->link && worker->is_held) {
      post(*worker).add(wire::ResetRecord{});
      worker->awaits_reset = true;
    }
  }
}

// --- Planning again.

/// Makes the values' lists of copies say what the workers have, and frees all else.
void Planner::take_inventories() {
  boost::unordered_flat_map<wire::ValueId, Task*> needed;
  for (Task& task : done_) {
    task.outcome->copies.clear();
    if (task.current_phase() == TaskPhase::Done && task.outcome->size > wire::tiny_value) {
      needed.emplace(task.id, &task);
    }
  }
  for (const auto& worker : workers_) {
    for (const wire::ValueId entry : std::exchange(worker->inventory, {})) {
      const wire::ValueId id = entry & ~wire::mapped_mark;
      if (const auto found = needed.find(id); found != needed.end()) {
        auto& copies = found->second->outcome->copies;
        if (copies.empty() || copies.back().worker != worker->index) {
          copies.push_back({.worker = worker->index, .mapped = entry != id});
        }
      } else {
        post(*worker).add(wire::FreeRecord{id}, {}, true);
      }
    }
  }
}

/// Takes all tasks that are not running out of their lists, and undoes every wait for an input.
std::vector<Task*> Planner::gather_unfinished() {
  std::vector<Task*> unfinished;
  const auto unlink_waiting = [this](Task& task) {
    for (Edge* edge = std::exchange(task.waiting, nullptr); edge != nullptr; edge = edge->next) {
      if (--edge->consumer->record_holders == 0) release(*edge->consumer);
    }
  };
  const auto gather = [&](TaskList& list) {
    for (auto at = list.begin(); at != list.end();) {
      Task& task = *at++;
      unlink_waiting(task);
      if (task.current_phase() == TaskPhase::Sent) {
        Outcome& outcome = *task.outcome;
        if (workers_[outcome.worker]->running == task.id) {
          outcome.copies = {{outcome.worker}};
          task.unsent_inputs = task.unfinished_inputs = 0;
          continue;
        }
        take_back(task);
        task.enter(TaskPhase::Queued);
      }
      task.outcome.reset();
      task.unlink();
      unfinished.push_back(&task);
    }
  };
  for (TaskList* list : {&with_workers_, &blocked_, &dependent_, &ready_, &restoring_})
    gather(*list);
  for (const auto& worker : workers_) {
    gather(worker->named);
    worker->free_at = 0;
  }
  return unfinished;
}

bool Planner::must_check_on_leaving() const {
  return !resetting_ && moves_ == 0 && std::ranges::any_of(workers_, [](const auto& worker) {
    return worker->is_leaving() && worker->sent == 0 &&
           (worker->view.status == GraphWorker::Status::Draining || worker->named.empty());
  });
}

/// Lets go of the leaving workers that have nothing left, and returns the values that must be moved
/// before the others can go.
std::vector<Task*> Planner::move_off_leaving_workers(const std::vector<Task*>& unfinished) {
  std::vector<bool> may_go(workers_.size());
  for (const auto& worker : workers_)
    may_go[worker->index] = worker->is_leaving() && worker->sent == 0;
  for (const Task* task : unfinished) {
    if (task->names_worker() &&
        workers_[task->named_worker]->view.status == GraphWorker::Status::Retiring) {
      may_go[task->named_worker] = false;
    }
  }

  std::vector<Task*> stranded;
  std::vector<bool> stays(workers_.size());
  const auto is_leaving = [this](const Copy& copy) { return workers_[copy.worker]->is_leaving(); };
  for (Task& task : done_) {
    const auto& copies = task.outcome->copies;
    if (task.outcome->is_stored || !std::ranges::all_of(copies, is_leaving)) continue;
    const auto source = std::ranges::find_if(copies, [&](const Copy& copy) {
      return may_go[copy.worker] && workers_[copy.worker]->evacuations < most_evacuations;
    });
    if (source == copies.end()) continue;
    stays[source->worker] = true;
    stranded.push_back(&task);
  }
  for (const auto& worker : workers_) {
    if (stays[worker->index]) ++worker->evacuations;
    may_go[worker->index] = may_go[worker->index] && !stays[worker->index];
  }

  for (Task& task : done_) {
    auto& copies = task.outcome->copies;
    const auto gone = std::ranges::remove_if(copies, [&](const Copy& copy) {
      if (may_go[copy.worker]) post(*workers_[copy.worker]).add(wire::FreeRecord{task.id});
      return may_go[copy.worker];
    });
    copies.erase(gone.begin(), gone.end());
  }
  for (const auto& worker : workers_) {
    if (!may_go[worker->index]) continue;
    links_.forget(*worker, worker->is_connected);
    worker->is_held = false;
    worker->evacuations = 0;
    --leaving_;
    driver_.vacated(*worker);
  }
  return stranded;
}

/// To a worker that stays, and to the client if there is none or that has failed before.
void Planner::evacuate(Task& value) {
  const auto is_first_try = [this](const Copy& copy) {
    return workers_[copy.worker]->evacuations <= 1;
  };
  Task::Owner move = Task::make(1, sizeof(std::uint64_t));
  move->edges().front().input = &value;
  base::store(move->arguments().data(),
              wire::TaskArgument{wire::TaskArgument::Kind::Value, value.id}.word());
  ++moves_;
  GraphWorker* worker = choose_worker(*move);
  if (worker != nullptr && std::ranges::all_of(value.outcome->copies, is_first_try)) {
    send(submit(std::move(move)), *worker);
  } else {
    value.outcome->to_be_stored = true;
    fetch(value);
  }
}

/// The results that no worker has any more, and that the client has not fetched.
std::vector<Task*> Planner::lost_values() {
  std::vector<Task*> lost;
  for (Task& task : done_) {
    const Outcome& outcome = *task.outcome;
    if (task.current_phase() != TaskPhase::Done || outcome.is_stored || !outcome.copies.empty())
      continue;
    if (outcome.is_fetched) store(task);
    if (!outcome.is_stored) lost.push_back(&task);
  }
  return lost;
}

/// A value that is needed and has no copy is made again from its recipe, and so are the inputs
/// that have been freed meanwhile. One that has no recipe fails.
void Planner::revive_lost_values(std::vector<Task*>& unfinished) {
  std::vector<Task*> lost = lost_values();
  while (!lost.empty()) {
    Task& task = *lost.back();
    lost.pop_back();
    if (!task.has_recipe) {
      task.outcome->error = std::make_shared<Error>(
          ErrorCode::DataLost,
          fmt::format("the result of function {} was lost with its worker, and cannot be made "
                      "again: {}",
                      base::printable(task.callee->name), why_not_again(task)));
      task.enter(TaskPhase::Failed);
      ++events_;
      continue;
    }
    if (task.names_worker() && !task.callee->has_state) {
      const WorkerView& view = workers_[task.named_worker]->view;
      if (view.refusal || view.status == GraphWorker::Status::Retiring)
        task.named_worker = CallSettings::any_worker;
    }
    task.has_recipe = false;
    task.unlink();
    task.outcome.reset();
    task.enter(TaskPhase::Queued);
    unfinished.push_back(&task);
    for (const Edge& edge : task.edges()) {
      Task& input = *edge.input;
      --input.record_holders;
      ++input.consumers;
      if (!input.is_history) continue;
      leave_history(input);
      done_.push_back(input);
      if (input.current_phase() == TaskPhase::Dormant) lost.push_back(&input);
    }
  }
}

void Planner::replan() {
  for (const auto& [id, task] : std::exchange(fetches_, {})) {
    if (--task->consumers == 0) release(*task);
  }
  std::vector<Task*> unfinished = gather_unfinished();
  // Those that end here do so before anything waits for them again.
  std::erase_if(unfinished, [this](Task* task) {
    if (!task->is_overdue && !task->is_move()) return false;
    fail(*task, ErrorCode::Timeout, "timed out before it had started");
    return true;
  });
  for (Task& task : done_) {
    if (std::exchange(task.outcome->to_be_stored, false)) --moves_;
  }
  release_unneeded();
  take_inventories();
  const std::vector<Task*> stranded =
      leaving_ != 0 ? move_off_leaving_workers(unfinished) : std::vector<Task*>();
  revive_lost_values(unfinished);

  std::ranges::sort(unfinished, {}, &Task::id);
  for (Task* task : unfinished) {
    if (task->is_for_restoring) task->restores = true;
    if (task->restores) mark_as_restoring(*task);
  }
  resetting_ = must_reset_ = false;
  for (Task* task : unfinished) admit(*task);
  for (Task& task : done_) {
    const Outcome& outcome = *task.outcome;
    if (task.readers != 0 && task.current_phase() == TaskPhase::Done && !outcome.is_stored &&
        !outcome.is_fetched) {
      fetch(task);
    }
  }
  for (Task* value : stranded) evacuate(*value);
}

void Planner::close(const Error& reason) {
  closed_ = resetting_ = true;
  const auto error = std::make_shared<const Error>(reason);
  for (const auto& [id, task] : std::exchange(fetches_, {})) --task->consumers;
  for (const auto& worker : workers_) worker->running = 0;
  for (Task* task : gather_unfinished()) fail(*task, error);
  for (Task& task : done_) {
    leave_history(task);
    drop_recipe(task);
    task.outcome->value = {};
    task.outcome->is_stored = task.outcome->is_fetched = false;
    if (!task.outcome->error) task.outcome->error = error;
    task.enter(TaskPhase::Failed);
    release(task);
  }
  release_unneeded();
  for (const auto& worker : workers_) {
    if (worker->link) worker->link->close();
    worker->link.reset();
    worker->view = {};
  }
  unflushed_.clear();
  recycler_.clear();
  ++events_;
}

}  // namespace rfaas::detail
