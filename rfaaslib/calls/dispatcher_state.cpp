// What a Dispatcher knows of its workers' state, and when that is to be restored.

#include "rfaaslib/calls/dispatcher.hpp"

namespace rfaas::detail {
namespace {

/// A callback that itself ends its worker would otherwise be run for ever.
constexpr unsigned most_interruptions = 3;

}  // namespace

void Dispatcher::set_state(RemoteWorker& worker, WorkerState state) {
  worker.state = state;
  worker.has_lost_state.store(state != WorkerState::Intact, std::memory_order_relaxed);
  scheduler_.set_state(worker.index, {.is_lost = state != WorkerState::Intact,
                                      .is_restoring = state == WorkerState::Restoring});
}

void Dispatcher::wake_restorer() {
  restore_signal_.store(1, std::memory_order_relaxed);
  completions_.wakeups().add(&restore_signal_);
}

void Dispatcher::request_restoring(RemoteWorker& worker) {
  worker.must_restore = true;
  worker.lane.acquire();
  set_state(worker, WorkerState::Restoring);
  wake_restorer();
}

/// Returns whether it held state before.
bool Dispatcher::on_started(RemoteWorker& worker) {
  if (!std::exchange(worker.has_started, true) && !has_restorer_) return false;
  const bool is_in_lease = worker.index < scheduler_.size();
  if (has_restorer_ && is_in_lease && worker.interruptions < most_interruptions) {
    request_restoring(worker);
  } else {
    worker.must_restore = false;
    worker.interruptions = 0;
    set_state(worker, WorkerState::Lost);
  }
  return worker.holds_state.exchange(false, std::memory_order_relaxed);
}

void Dispatcher::on_resized(unsigned before, unsigned now) {
  for (unsigned index = before; index < now && has_restorer_; ++index) {
    request_restoring(*workers_[index]);
  }
  for (unsigned index = now; index < before; ++index) {
    RemoteWorker& worker = *workers_[index];
    const bool awaits_start = worker.state == WorkerState::Restoring && !worker.usable;
    if (!std::exchange(worker.must_restore, false) && !awaits_start) continue;
    set_state(worker, WorkerState::Lost);
    scheduler_.unblock(index);
  }
  on_workers_changed();
}

void Dispatcher::set_restorer(bool has_callback) {
  has_restorer_ = has_callback;
  for (unsigned index = 0; index < scheduler_.size() && has_callback; ++index) {
    workers_[index]->interruptions = 0;
    request_restoring(*workers_[index]);
  }
  wake_restorer();
  on_workers_changed();
}

std::optional<unsigned> Dispatcher::begin_restoring() {
  for (const auto& worker : workers_) {
    if (!std::exchange(worker->must_restore, false)) continue;
    if (has_restorer_) worker->note_state();
    // The callback's own calls may need what it has restored so far.
    scheduler_.set_state(worker->index, {.is_lost = false, .is_restoring = true});
    return worker->index;
  }
  restore_signal_.store(0, std::memory_order_relaxed);
  return std::nullopt;
}

void Dispatcher::end_restoring(unsigned index, bool succeeded) {
  RemoteWorker& worker = *workers_[index];
  if (worker.state != WorkerState::Restoring) return;
  const bool was_interrupted = worker.must_restore || !worker.usable;
  worker.interruptions = was_interrupted ? worker.interruptions + 1 : 0;
  if (was_interrupted && has_restorer_ && index < scheduler_.size() &&
      worker.interruptions < most_interruptions) {
    set_state(worker, WorkerState::Restoring);  // Calls go on waiting, for the next run.
    return;
  }
  if (std::exchange(worker.must_restore, false)) worker.interruptions = 0;
  set_state(worker, succeeded && !was_interrupted ? WorkerState::Intact : WorkerState::Lost);
  after_replies(worker);
  on_workers_changed();
}

}  // namespace rfaas::detail
