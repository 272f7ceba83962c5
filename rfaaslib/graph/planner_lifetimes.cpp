// How long the Planner keeps values, and the history from which lost ones can be made again.

#include <fmt/core.h>

#include "base/text.hpp"
#include "rfaaslib/graph/planner.hpp"

namespace rfaas::detail {
namespace {

/// Past this much history, the values that rest on it are copied to the client, and it is dropped.
constexpr std::uint64_t most_history = std::uint64_t{64} << 20;

/// Values beyond this are not copied, and cannot be made again.
constexpr std::uint64_t largest_checkpoint = std::uint64_t{1} << 30;

bool is_put(const Task& task) { return task.callee == nullptr && task.input_count == 0; }

/// It does not change while the task is history.
std::uint64_t history_size(const Task& task) {
  return task.size() + sizeof(Outcome) + (task.outcome->is_stored ? task.outcome->size : 0);
}

}  // namespace

void Planner::check_room_to_put(std::size_t size) const {
  if (memory_limit_ != 0 && put_bytes_ + size > memory_limit_) {
    using base::format_size;
    throw Error(
        ErrorCode::OutOfMemory,
        fmt::format("a value of {} does not fit: the lease's memory limit is {}, and the "
                    "values that were put hold {} (drop Refs, or raise memory_mib)",
                    format_size(size), format_size(memory_limit_), format_size(put_bytes_)));
  }
}

Task& Planner::put(link::Value value) {
  check_room_to_put(value.size());
  Task::Owner task = Task::make(0, 0);
  task->outcome = std::make_unique<Outcome>();
  task->outcome->size = value.size();
  task->outcome->value = std::move(value);
  task->outcome->is_stored = true;
  put_bytes_ += task->outcome->size;
  task->id = ++last_id_;
  task->enter(Task::Phase::Done);
  done_.push_back(*task);
  return *task.release();
}

Task& Planner::refuse(Task::Owner owner, const Error& reason) {
  owner->outcome = std::make_unique<Outcome>();
  owner->outcome->error = std::make_shared<Error>(reason);
  owner->enter(Task::Phase::Failed);
  done_.push_back(*owner);
  return *owner.release();
}

bool Planner::drop(Task& task) {
  task.has_refs = false;
  if (task.has_ended() && task.consumers == 0) release(task);
  return task.is_being_released;
}

/// Notes that one of its counts has reached 0. A list, and not recursion, since chains are long.
void Planner::release(Task& task) {
  if (task.is_being_released) return;
  task.is_being_released = true;
  to_release_.push_back(&task);
}

void Planner::free_copies(Task& task) {
  // During a reset, the inventories will show what is left to free.
  if (!resetting_ && !closed_) {
    for (const Copy& copy : task.outcome->copies) {
      // A few tiny values are not worth a message of their own.
      GraphWorker& worker = *workers_[copy.worker];
      const bool may_wait = task.outcome->size <= wire::tiny_value && worker.link &&
                            worker.link->unsent() < rdmalib::max_body_size;
      (may_wait ? *worker.link : post(worker)).add(wire::FreeRecord{task.id});
    }
  }
  if (task.outcome->size > wire::inline_value) last_large_free_ = driver_.now();
  task.outcome->copies.clear();
}

void Planner::drop_recipe(Task& task) {
  if (!task.has_recipe) return;
  task.has_recipe = false;
  for (const Edge& edge : task.edges()) {
    if (--edge.input->record_holders == 0) release(*edge.input);
  }
}

void Planner::leave_history(Task& task) {
  if (!task.is_history) return;
  task.is_history = false;
  history_bytes_ -= history_size(task);
  if (is_put(task)) put_bytes_ += task.outcome->size;
}

void Planner::release_unneeded() {
  while (!to_release_.empty()) {
    Task& task = *to_release_.back();
    to_release_.pop_back();
    task.is_being_released = false;
    if (!task.has_ended() || task.consumers != 0) continue;
    const bool failed = task.current_phase() == Task::Phase::Failed;
    if (!task.has_refs || failed || task.outcome->size <= wire::tiny_value) free_copies(task);
    if (task.has_refs) continue;

    if (task.record_holders == 0) {
      leave_history(task);
      if (is_put(task)) put_bytes_ -= task.outcome->size;
      drop_recipe(task);
      recycler_.recycle(Task::Owner(&task));
    } else if (!task.is_history) {
      task.unlink();
      task.is_history = true;
      history_bytes_ += history_size(task);
      if (is_put(task)) put_bytes_ -= task.outcome->size;
      if (!failed && !task.outcome->is_stored) task.enter(Task::Phase::Dormant);
    }
  }
}

void Planner::on_shortage(GraphWorker& worker, std::uint64_t sync) {
  if (std::ranges::count(short_of_memory_, &worker) == 0) short_of_memory_.push_back(&worker);
  worker.sync = sync;
  const auto is_there = [&](const Copy& copy) {
    return workers_[copy.worker]->view.route.executor == worker.view.route.executor;
  };
  const auto will_be_freed = [&](const Task& task) {
    return !task.has_refs && task.consumers != 0 && task.outcome->size > wire::tiny_value &&
           std::ranges::any_of(task.outcome->copies, is_there);
  };
  worker.may_get_room = std::ranges::any_of(done_, will_be_freed);
}

/// A producer that has run ahead of its consumers waits for them, as long as any of them can run.
void Planner::answer_shortages() {
  const auto is_at_work = [](const auto& worker) {
    return worker->ready != 0 && worker->sync == 0;
  };
  const bool any_at_work = resetting_ || std::ranges::any_of(workers_, is_at_work);
  std::erase_if(short_of_memory_, [&](GraphWorker* worker) {
    if (worker->sync != 0 && worker->may_get_room && any_at_work) return false;
    if (const std::uint64_t sync = std::exchange(worker->sync, 0); sync != 0) {
      post(*worker).add(wire::SyncedRecord{sync}, {},
                        driver_.now() < last_large_free_ + std::chrono::milliseconds(10));
    }
    return true;
  });
}

/// Keeps a value that has been fetched, which then needs no recipe.
void Planner::store(Task& task) {
  Outcome& outcome = *task.outcome;
  if (outcome.value.is_failure()) return;
  if (outcome.value.is_mapped()) {
    try {
      link::Value copy(driver_.allocate(outcome.value.size()), outcome.value.size());
      std::memcpy(copy.block()->bytes().data(), outcome.value.bytes().data(), copy.size());
      outcome.value = std::move(copy);
    } catch (const std::bad_alloc&) {
      return;  // It stays with the workers.
    }
  }
  outcome.is_fetched = false;
  outcome.is_stored = true;
  drop_recipe(task);
}

/// A checkpoint soon becomes history itself, and must not bring on the next one at once.
void Planner::cut_history() {
  if (history_bytes_ <= most_history + 2 * checkpoint_bytes_ || moves_ != 0) return;
  checkpoint_bytes_ = 0;
  const auto is_history = [](const Edge& edge) { return edge.input->is_history; };
  for (Task& task : done_) {
    if (!task.has_recipe || std::ranges::none_of(task.edges(), is_history)) continue;
    if (checkpoint_bytes_ + task.outcome->size > largest_checkpoint) {
      drop_recipe(task);
      continue;
    }
    checkpoint_bytes_ += task.outcome->size;
    task.outcome->to_be_stored = true;
    ++moves_;
    fetch(task);
  }
  release_unneeded();
  // What is left waits for tasks that have not ended, and goes when they do.
  if (moves_ == 0) checkpoint_bytes_ = history_bytes_;
}

}  // namespace rfaas::detail
