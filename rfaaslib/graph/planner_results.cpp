// What the Planner does with the workers' records, and how a task ends.

#include <fmt/core.h>

#include "base/text.hpp"
#include "rfaaslib/graph/planner.hpp"

namespace rfaas::detail {

using wire::RecordKind;

// --- Ending.

/// Undoes the counts of `send`.
void Planner::take_back(Task& task) {
  const Outcome& outcome = *task.outcome;
  GraphWorker& worker = *workers_[outcome.worker];
  sent_.erase(task.id);
  if (outcome.is_ready) {
    --worker.ready;
    worker.ready_cost -= outcome.cost;
  }
  if (task.names_worker()) {
    --worker.sent_named;
    look_at_named(worker);
  }
  if (--worker.sent == 0) worker.free_at = 0;
}

void Planner::leave_fence(Task& task) {
  task.is_fenced = false;
  std::deque<Fence>& fences = workers_[task.named_worker]->fences;
  const auto fence = std::prev(std::ranges::upper_bound(fences, task.id, {}, &Fence::first));
  if (--fence->unfinished != 0) return;
  driver_.remove_fence(task.named_worker, fence->sequence);
  fences.erase(fence);
}

/// Its outcome has its result or its error.
void Planner::end(Task& task, Task::Phase phase) {
  const bool was_queued = task.current_phase() == Task::Phase::Queued;
  if (!was_queued) take_back(task);
  if (task.deadline != base::never) {
    deadlines_.erase({std::exchange(task.deadline, base::never), &task});
  }
  if (task.is_fenced) leave_fence(task);
  task.unlink();
  if (was_queued && task.names_worker()) look_at_named(worker(task.named_worker));
  if (task.is_move()) --moves_;
  task.restores = false;
  done_.push_back(task);
  task.enter(phase);
  if (task.has_refs || task.is_for_restoring) ++events_;
  if (task.is_watched) [[unlikely]] {
    task.is_watched = false;
    watched_and_ended_.push_back(&task);
  }

  // A function that uses its worker's state could give another result if it ran again, unless that
  // state is restored.
  task.has_recipe = phase == Task::Phase::Done && task.retries > 0 && !task.outcome->is_stored &&
                    (!task.callee->has_state || task.needs_state);
  for (const Edge& edge : task.edges()) {
    edge.input->record_holders += task.has_recipe ? 1 : 0;
    if (--edge.input->consumers == 0) release(*edge.input);
  }
  for (const Edge* edge = std::exchange(task.waiting, nullptr); edge != nullptr;
       edge = edge->next) {
    Task& consumer = *edge->consumer;
    const bool all_sent = was_queued && --consumer.unsent_inputs == 0;
    if (--consumer.unfinished_inputs == 0 || all_sent) promote(consumer);
    if (--consumer.record_holders == 0 && consumer.has_ended()) release(consumer);
  }
  if (task.consumers == 0) release(task);
}

void Planner::fail(Task& task, std::shared_ptr<const Error> error,
                   const wire::ReportRecord* report) {
  if (!task.outcome) task.outcome = std::make_unique<Outcome>();
  task.outcome->error = std::move(error);
  if (!task.is_move()) driver_.ended(task, report);
  end(task, Task::Phase::Failed);
}

void Planner::fail(Task& task, ErrorCode code, std::string_view what_happened) {
  const std::string name = task.is_move() ? "" : base::printable(task.callee->name);
  fail(task, std::make_shared<Error>(code, fmt::format("function {} {}", name, what_happened)));
}

// --- Records.

Error Planner::error_of(const wire::TaskFailure& failure, const Task& task) const {
  const std::string reason = failure.message.empty() ? "" : ": " + base::printable(failure.message);
  const Callee* origin =
      failure.function < functions_.size() ? functions_[failure.function] : nullptr;
  const Callee* named = origin != nullptr ? origin : task.callee;
  const std::string name = named != nullptr ? base::printable(named->name) : "";
  ErrorCode code = failure.code;
  const char* what = origin != nullptr ? "found no room in its executor" : "did not get an input";
  if (code == ErrorCode::InvalidArgument) {
    what = "cannot take this call";
  } else if (code != ErrorCode::OutOfMemory) {
    code = ErrorCode::FunctionFailed;
    what = "failed";
  }
  return {code, fmt::format("function {} {}{}", name, what, reason)};
}

/// Tasks mostly end in the order of their ids, long after they have left the cache.
void Planner::prefetch_after(wire::ValueId id) const {
  constexpr std::size_t with_first_edges = sizeof(Task) + 3 * sizeof(Edge);
  const auto step = static_cast<wire::ValueId>(workers_.size());
  for (const wire::ValueId later : {id + 4 * step, id + 4 * step + 1}) {
    if (const auto found = sent_.find(later); found != sent_.end()) {
      link::prefetch(found->second, with_first_edges);
    }
    if (const auto found = sent_.find(later - 2 * step); found != sent_.end()) {
      link::prefetch(found->second->outcome.get(), sizeof(Outcome));
    }
  }
}

void Planner::on_report(GraphWorker& worker, const link::Record& record) {
  constexpr std::int64_t least_cost = 200;
  constexpr std::int64_t most_cost = 1'000'000'000;
  base::Bytes body = record.body;
  const auto report = wire::take<wire::ReportRecord>(body);
  prefetch_after(report.id);
  const auto found = sent_.find(report.id);
  if (found == sent_.end() || found->second->outcome->worker != worker.index) {
    throw Error(ErrorCode::ProtocolError, "a worker has reported a task that it does not have");
  }
  Task& task = *found->second;
  Outcome& outcome = *task.outcome;
  latest_end_ = std::max(latest_end_, outcome.end);
  if (resetting_ && !worker.awaits_reset) worker.inventory.push_back(task.id);
  if (report.duration >= 0) ++worker.runs_reported;
  worker.may_get_room = false;  // It has gone on, so its Sync is of no more interest.

  if (record.header.flag != 0) {
    const auto failure = wire::decode<wire::TaskFailure>(body);
    // The worker holds that failure in place of a value which others may yet bring there.
    if (failure.function == wire::TaskFailure::in_transit) must_reset_ = true;
    const auto failed = std::ranges::find(task.edges(), Task::Phase::Failed, [](const Edge& edge) {
      return edge.input->current_phase();
    });
    fail(task,
         report.duration < 0 && failed != task.edges().end()
             ? failed->input->outcome->error
             : std::make_shared<const Error>(error_of(failure, task)),
         &report);
    return;
  }
  if (report.size > wire::max_size ||
      body.size() != (report.size <= wire::tiny_value ? report.size : 0)) {
    throw Error(ErrorCode::ProtocolError, "a worker's report does not fit its size");
  }
  Estimate& estimate = estimate_of(task);
  const std::int64_t cost = std::clamp(report.duration, least_cost, most_cost);
  // One run that was interrupted must not make a quick function look slow.
  estimate.cost = std::exchange(estimate.is_measured, true)
                      ? estimate.cost + (std::min(cost, 16 * estimate.cost) - estimate.cost) / 4
                      : cost;
  estimate.size = outcome.size = report.size;
  if (report.size <= wire::tiny_value) {
    outcome.value = link::Value(body);
    outcome.is_stored = true;
  } else if (task.readers != 0) {
    fetch(task);
  }
  if (is_traced_ && !task.is_move()) driver_.ended(task, &report);
  end(task, Task::Phase::Done);
}

void Planner::on_record(link::ValueLink& link, const link::Record& record) {
  GraphWorker& worker = *workers_[link.id()];
  base::Bytes body = record.body;
  switch (record.header.kind) {
    case RecordKind::Report:
      on_report(worker, record);
      release_unneeded();  // While they are in the cache.
      return;
    case RecordKind::Inventory:
      while (worker.awaits_reset && !body.empty()) {
        worker.inventory.push_back(wire::take<wire::ValueId>(body));
      }
      return;
    case RecordKind::ResetDone:
      worker.running = wire::take<wire::ResetDoneRecord>(body).running;
      worker.awaits_reset = false;
      return;
    case RecordKind::Listening:
      links_.on_listening(worker, wire::decode<wire::LinkNews>(body));
      return;
    case RecordKind::LinkFailed:
      if (links_.on_failed(worker, wire::decode<wire::LinkNews>(body), driver_.now())) {
        must_reset_ = true;
      }
      return;
    case RecordKind::Sync:
      on_shortage(worker, wire::take<wire::SyncRecord>(body).number);
      return;
    default:
      throw Error(ErrorCode::ProtocolError, "a worker has sent a record of an unknown kind");
  }
}

/// One that `fetch` has asked for.
void Planner::on_value(wire::ValueId id, link::Value value) {
  const auto found = fetches_.find(id);
  if (found == fetches_.end()) return;
  Task& task = *found->second;
  if (!task.has_ended())
    throw Error(ErrorCode::ProtocolError, "a value has come before its report");
  fetches_.erase(found);
  if (--task.consumers == 0) release(task);
  ++events_;

  Outcome& outcome = *task.outcome;
  const bool to_be_stored = std::exchange(outcome.to_be_stored, false);
  if (to_be_stored) --moves_;
  if (task.current_phase() != Task::Phase::Done || outcome.is_stored) return;
  outcome.value = std::move(value);
  outcome.is_fetched = true;
  if (to_be_stored || outcome.value.size() <= wire::inline_value) store(task);
  if (to_be_stored) drop_recipe(task);
  if (task.readers == 0) {
    ++task.readers;
    end_read(task);
  }
}

// --- Reading.

void Planner::begin_read(Task& task) {
  ++task.readers;
  task.was_read = true;
  if (task.current_phase() == Task::Phase::Queued || task.current_phase() == Task::Phase::Failed)
    return;
  const Outcome& outcome = *task.outcome;
  if (!outcome.is_stored && !outcome.is_fetched && outcome.size > wire::tiny_value) fetch(task);
}

void Planner::end_read(Task& task) {
  if (--task.readers != 0 || !task.outcome || !task.outcome->is_fetched) return;
  task.outcome->is_fetched = false;
  task.outcome->value = {};
  // Its link may have a loan to give back.
  for (const Copy& copy : task.outcome->copies) post(*workers_[copy.worker]);
}

}  // namespace rfaas::detail
