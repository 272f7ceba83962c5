// How the Scheduler ends calls early, and what it does with those of a lost executor.

#include <algorithm>

#include "rfaaslib/calls/call_errors.hpp"
#include "rfaaslib/calls/scheduler.hpp"

namespace rfaas::detail {

using base::Deadline;
using base::never;

// --- Aborting.

void Scheduler::end_aborted(Call& call, bool started) {
  fail(call, abort_error(call, *call.state.abort_reason, started));
}

void Scheduler::abort(Call& call, ErrorCode reason) {
  const Phase phase = call.current_phase();
  if (phase >= Phase::Aborting) return;
  if (!call.state.abort_reason) call.state.abort_reason = reason;

  if (phase == Phase::Queued) {
    dequeue(call);
    const unsigned named = call.settings.worker;
    end_aborted(call, false);
    // The next in line may be another caller's, or may fit where this one did not.
    if (named != CallSettings::any_worker) dispatch(*workers_[named]);
    dispatch_backlog();
  } else if (phase == Phase::Preparing) {
    if (driver_.cancel_preparation(call)) prepared(call);
  } else if (ScheduledWorker& worker = *workers_[call.state.worker];
             phase == Phase::Withdrawn || worker.link == ConnectionState::Closed) {
    remove_in_flight(call);
    end_aborted(call, phase != Phase::Withdrawn);
  } else {
    const bool first = &worker.in_flight.front() == &call;
    call.enter(Phase::Aborting);
    set_deadline(call, driver_.now() + (first ? proof_timeout_ / 10 : proof_timeout_));
    driver_.withdraw(worker.index, call.state.number, call.state.number);
  }
}

void Scheduler::abandon(Call& call) {
  if (call.current_phase() != Phase::InFlight ||
      workers_[call.state.worker]->link == ConnectionState::Closed) {
    abort(call, ErrorCode::Cancelled);
    return;
  }
  if (call.state.abort_reason) return;
  call.state.abort_reason = ErrorCode::Cancelled;
  if ((held_ & only(call.settings.caller)) != 0) {
    for (const auto& worker : workers_) recall(*worker, call.settings.caller);
  }
  const ScheduledWorker& worker = *workers_[call.state.worker];
  if (&worker.in_flight.front() != &call) {
    driver_.withdraw(worker.index, call.state.number, call.state.number);
  }
}

/// Asks for the caller's calls back, and for all behind them, which must not overtake. The worker's
/// first call stays, as it has started or is about to.
void Scheduler::recall(ScheduledWorker& worker, std::uint8_t caller) {
  if (worker.link != ConnectionState::Open || worker.recalling || worker.in_flight.empty()) return;
  const auto first = std::find_if(std::next(worker.in_flight.begin()), worker.in_flight.end(),
                                  [&](const Call& call) { return call.settings.caller == caller; });
  if (first == worker.in_flight.end()) return;
  worker.recalling = true;
  worker.recalled_from = first->state.number;
  worker.recalled_to = worker.in_flight.back().state.number;
  update_load(worker);
  driver_.withdraw(worker.index, worker.recalled_from, worker.recalled_to);
}

/// The driver has let go of a call that its worker skips.
void Scheduler::take_back(ScheduledWorker& worker, Call& call) {
  worker.unreturned.reset(call.state.number % rdmalib::ring_slots);
  if (call.state.abort_reason) {
    remove_in_flight(call);
    end_aborted(call, false);
  } else {
    call.enter(Phase::Withdrawn);
  }
}

void Scheduler::skipped(Call& call) {
  ScheduledWorker& worker = *workers_[call.state.worker];
  take_back(worker, call);
  requeue_withdrawn(worker);
}

void Scheduler::withdrawn(unsigned index, const wire::Withdrawal& answer) {
  ScheduledWorker& worker = *workers_[index];
  if (worker.link == ConnectionState::Closed) return;
  const wire::Progress progress{answer.progress};
  for (auto at = worker.in_flight.begin(); at != worker.in_flight.end();) {
    Call& call = *at++;
    const std::uint64_t place = call.state.number - answer.first;
    if (call.state.number > answer.last || place >= rdmalib::ring_slots) continue;
    if (call.current_phase() == Phase::Withdrawn) continue;
    if ((answer.withdrawn >> place & 1) == 0) {
      if (call.current_phase() != Phase::Aborting) continue;
      if (progress.word == wire::Progress::running(call.state.number)) {
        stop(worker);
      } else {
        set_deadline(call, driver_.now() + proof_timeout_);  // Its reply is on the way.
      }
    } else if (driver_.forget(call)) {
      take_back(worker, call);
    } else if (!call.state.abort_reason) {
      worker.unreturned.set(call.state.number % rdmalib::ring_slots);
    }
  }
  if (answer.first == worker.recalled_from && answer.last == worker.recalled_to) {
    worker.recalled_from = worker.recalled_to = 0;
  }
  requeue_withdrawn(worker);
  update_load(worker);
  dispatch(worker);
  dispatch_backlog();
}

/// Recalled calls go back together, or one could overtake another.
void Scheduler::requeue_withdrawn(ScheduledWorker& worker) {
  if (worker.recalled_to != 0 || worker.unreturned.any()) return;
  worker.recalling = false;
  for (auto at = worker.in_flight.begin(); at != worker.in_flight.end();) {
    Call& call = *at++;
    if (call.current_phase() != Phase::Withdrawn) continue;
    remove_in_flight(call);
    enqueue(call, true);
  }
}

void Scheduler::stop(ScheduledWorker& worker) {
  if (worker.link == ConnectionState::Stopping) return;
  worker.link = ConnectionState::Stopping;
  update_load(worker);
  driver_.stop_executor(worker.index);
}

// --- Deadlines.

void Scheduler::expire() {
  const Deadline now = driver_.now();
  next_expiry_ = never;
  expire_waiting(now);
  for (const auto& worker : workers_) expire_in_flight(*worker, now);

  Callers due = 0;
  for (std::uint8_t caller = 0; caller < Caller::max_ids; ++caller) {
    if ((held_ & only(caller)) == 0) continue;
    if (held_until_[caller] <= now) {
      due |= only(caller);
    } else {
      next_expiry_ = std::min(next_expiry_, held_until_[caller]);
    }
  }
  if (due != 0) release_held(due);
}

void Scheduler::expire_waiting(Deadline now) {
  // However many are overdue, the lock is let go now and then.
  for (int turn = 0; turn < 1024 && !deadlines_.empty(); ++turn) {
    Call& call = *deadlines_.begin();
    if (call.settings.deadline > now) break;
    Deadline later = never;
    const MapTimeout* map = call.settings.map_timeout;
    const bool behind_own = map != nullptr && call.current_phase() == Phase::Queued &&
                            (map->under_way > 0 || map->idle_until > now);
    if (behind_own) later = map->under_way > 0 ? now + map->length : map->idle_until;

    // A call that is being prepared goes on waiting for a moment, with no deadline.
    deadlines_.erase(deadlines_.begin());
    call.settings.deadline = later;
    if (behind_own) {
      deadlines_.insert(deadlines_.end(), call);
    } else {
      abort(call, ErrorCode::Timeout);
    }
  }
  if (!deadlines_.empty())
    next_expiry_ = std::min(next_expiry_, deadlines_.begin()->settings.deadline);
}

void Scheduler::expire_in_flight(ScheduledWorker& worker, Deadline now) {
  for (auto at = worker.in_flight.begin(); at != worker.in_flight.end();) {
    Call& call = *at++;
    if (call.settings.deadline > now) {
      next_expiry_ = std::min(next_expiry_, call.settings.deadline);
    } else if (call.current_phase() == Phase::Aborting) {
      stop(worker);  // With no proof, it counts as started.
    } else {
      abort(call, ErrorCode::Timeout);
    }
  }
}

// --- Losing an executor.

void Scheduler::disconnected(unsigned index, const WorkerPosition& where) {
  ScheduledWorker& worker = *workers_[index];
  worker.link = ConnectionState::Closed;
  worker.recalling = false;
  worker.recalled_from = worker.recalled_to = 0;
  worker.unreturned.reset();
  update_load(worker);
  for (auto at = worker.in_flight.begin(); at != worker.in_flight.end();) {
    Call& call = *at++;
    if (!call.state.abort_reason) continue;
    remove_in_flight(call);
    const Error error = abort_error(call, *call.state.abort_reason, true);
    fail(call, call.state.number == where.call ? Error(error.code(), error.what() + where.backtrace)
                                               : error);
  }
}

void Scheduler::resolve(unsigned index, const std::function<Loss(const Call&)>& judge) {
  using enum Loss::Kind;
  ScheduledWorker& worker = *workers_[index];
  while (!worker.in_flight.empty()) {
    Call& call = worker.in_flight.front();
    Loss loss = call.current_phase() == Phase::Withdrawn ? Loss{NotStarted} : judge(call);
    remove_in_flight(call);
    if (call.settings.operation == wire::Operation::Fetch && loss.kind != Final) {
      loss = {Final, result_lost_error(call)};
    }
    const bool uses_retry = loss.kind == Suspect && call.state.retries_used < call.settings.retries;
    call.state.retries_used += uses_retry ? 1 : 0;
    call.state.may_have_run = call.state.may_have_run || loss.has_started();
    if (loss.kind == NextToStart) ++call.state.suspect_moves;
    if (uses_retry || !loss.has_started() ||
        (loss.kind == Bystander && call.settings.retries > 0)) {
      if (call.settings.map_timeout != nullptr) call.settings.deadline = never;
      enqueue(call, true);
    } else {
      fail(call, std::move(*loss.error));
    }
  }
  dispatch_backlog();
}

}  // namespace rfaas::detail
