// How the Scheduler gets calls to workers. scheduler_aborts.cpp has how they end early.

#include "rfaaslib/calls/scheduler.hpp"

#include <algorithm>

#include "rfaaslib/calls/call_errors.hpp"

namespace rfaas::detail {

using base::Deadline;
using base::never;

Scheduler::Scheduler(Driver& driver, base::Clock::duration proof_timeout)
    : driver_(driver), proof_timeout_(proof_timeout) {}

// --- Choosing a worker.

inline void Scheduler::update_load(ScheduledWorker& worker) {
  Load load = Load::Unavailable;
  if (worker.takes_calls() && worker.index < size_) {
    load = worker.in_flight.empty() ? Load::Idle : static_cast<Load>(1 + std::min(worker.slow, 2U));
  }
  if (load == worker.load) return;
  if (worker.load != Load::Unavailable) {
    by_load_[static_cast<std::size_t>(worker.load)].erase(WorkerList::s_iterator_to(worker));
  }
  // At the front, so that a thread keeps to one worker while that is idle, and the others sleep.
  if (load != Load::Unavailable) by_load_[static_cast<std::size_t>(load)].push_front(worker);
  worker.load = load;
}

/// Behind a slow call, a call could sit while another worker falls idle.
inline Scheduler::ScheduledWorker* Scheduler::free_worker(const Call& call) {
  if (size_ == 1) return workers_[0]->load != Load::Unavailable ? workers_[0].get() : nullptr;
  if (has_idle_worker()) return &by_load_[0].front();
  for (std::size_t load = 1; load <= call.settings.depth; ++load) {
    WorkerList& workers = by_load_[load];
    if (workers.empty()) continue;
    workers.shift_forward();  // The busy ones take turns.
    return &workers.front();
  }
  return nullptr;
}

// --- Sending.

inline void Scheduler::set_deadline(Call& call, Deadline deadline) {
  call.settings.deadline = deadline;
  next_expiry_ = std::min(next_expiry_, deadline);
}

inline void Scheduler::add_in_flight(ScheduledWorker& worker, Call& call) {
  if (MapTimeout* map = call.settings.map_timeout) [[unlikely]] {
    ++map->under_way;
    const bool behind_own =
        !worker.in_flight.empty() && worker.in_flight.back().settings.map_timeout == map;
    call.settings.deadline = behind_own ? never : driver_.now() + map->length;
  }
  next_expiry_ = std::min(next_expiry_, call.settings.deadline);
  call.state.worker = worker.index;
  call.state.slow = !call.callee->is_brief();
  call.enter(Phase::InFlight);
  worker.slow += call.state.slow ? 1 : 0;
  worker.in_flight.push_back(call);
  update_load(worker);
}

/// As a map's call leaves its worker, the timeout of the one behind it starts to run.
void Scheduler::start_next_in_map(ScheduledWorker& worker, Call& call) {
  MapTimeout& map = *call.settings.map_timeout;
  const auto next = std::next(CallList::s_iterator_to(call));
  if (next != worker.in_flight.end() && next->settings.map_timeout == &map &&
      next->current_phase() != Phase::Aborting && next->settings.deadline == never) {
    const bool still_behind_own =
        &call != &worker.in_flight.front() &&
        std::prev(CallList::s_iterator_to(call))->settings.map_timeout == &map;
    if (!still_behind_own) set_deadline(*next, driver_.now() + map.length);
  }
  map.leave(driver_.now());
}

/// The call is in no list. False, with the worker blocked, if it was refused.
inline bool Scheduler::offer(ScheduledWorker& worker, Call& call) {
  if (call.settings.needs_state && worker.state.is_lost) [[unlikely]] {
    fail(call, state_lost_error(call, worker.index));
    return true;
  }
  const Driver::Offer outcome = driver_.offer(worker.index, call);
  if (outcome == Driver::Offer::Sent) [[likely]] {
    add_in_flight(worker, call);
  } else if (outcome == Driver::Offer::Refused) {
    worker.blocked = true;
    update_load(worker);
    return false;
  } else {
    // It keeps its place: the calls that would follow it in its queue wait for it.
    if (call.names_worker()) {
      worker.preparing = true;
    } else {
      preparing_ |= only(call.settings.caller);
    }
    if (MapTimeout* map = call.settings.map_timeout) {
      ++map->under_way;
      call.settings.deadline = never;  // Its timeout starts afresh.
    }
    call.enter(Phase::Preparing);
    add_waiting(call);
  }
  return true;
}

void Scheduler::submit(Call& call) {
  const Callers caller = only(call.settings.caller);
  call.state.sequence = ++submitted_;
  resume(call);
  if (call.names_worker()) {
    ScheduledWorker& worker = *workers_[call.settings.worker];
    worker.last_named = call.state.sequence;
    if (worker.takes_calls() && worker.queue.empty() && !worker.preparing &&
        !call.settings.restores && worker.fences.empty() && offer(worker, call)) {
      return;
    }
    if (call.settings.restores) {
      enqueue(call, false);
      dispatch(worker);
      return;
    }
  } else if (((backlog_.waiting() | preparing_) & caller) == 0) {
    while (ScheduledWorker* worker = free_worker(call)) {
      if (offer(*worker, call)) return;
    }
  }
  enqueue(call, false);
}

void Scheduler::adopt(unsigned worker, Call& call) {
  call.state.sequence = 0;  // Whatever waits for this worker now came after it.
  add_in_flight(*workers_[worker], call);
}

// --- Waiting in the client.

const Error* Scheduler::refusal_for(const Call& call) const {
  if (!call.names_worker() && serving_ > 0) return nullptr;
  const auto& refusal = workers_[call.names_worker() ? call.settings.worker : 0]->refusal;
  return refusal ? &*refusal : nullptr;
}

void Scheduler::fail(Call& call, Error error) {
  call.fail(std::move(error));
  driver_.end(call);
}

void Scheduler::add_waiting(Call& call) {
  ++waiting_;
  if (call.settings.map_timeout != nullptr && call.settings.deadline == never) {
    call.settings.deadline = driver_.now() + call.settings.map_timeout->length;
  }
  if (call.settings.deadline == never) return;
  deadlines_.insert(deadlines_.end(), call);
  next_expiry_ = std::min(next_expiry_, call.settings.deadline);
}

void Scheduler::remove_waiting(Call& call) {
  --waiting_;
  if (call.settings.deadline != never) deadlines_.erase(deadlines_.iterator_to(call));
}

[[gnu::noinline]] void Scheduler::enqueue(Call& call, bool again) {
  if (const Error* refusal = refusal_for(call)) {
    fail(call, *refusal);
    return;
  }
  if (again) ++call.state.moves;
  call.enter(Phase::Queued);
  add_waiting(call);
  if (call.names_worker()) {
    CallList& queue = workers_[call.settings.worker]->queue_of(call);
    again ? insert_in_order(queue, call) : queue.push_back(call);
  } else {
    again ? backlog_.put_back(call) : backlog_.push_back(call);
  }
}

void Scheduler::dequeue(Call& call) {
  remove_waiting(call);
  if (call.names_worker()) {
    workers_[call.settings.worker]->queue_of(call).erase(CallList::s_iterator_to(call));
  } else {
    backlog_.remove(call);
  }
}

void Scheduler::dispatch_queued(ScheduledWorker& worker, Call& call) {
  dequeue(call);
  // Sending an overdue call could get a healthy executor stopped.
  if (call.settings.deadline != never && call.settings.map_timeout == nullptr &&
      call.settings.deadline <= driver_.now()) {
    fail(call, abort_error(call, ErrorCode::Timeout, false));
  } else if (!offer(worker, call)) {
    enqueue(call, true);
  }
}

/// Sends what names this worker.
void Scheduler::dispatch(ScheduledWorker& worker) {
  while (worker.can_send() && !worker.preparing) {
    const bool restores = worker.state.is_restoring || !worker.restoring_queue.empty();
    CallList& queue = restores ? worker.restoring_queue : worker.queue;
    if (queue.empty() || (held_ & only(queue.front().settings.caller)) != 0) return;
    if (!restores && !worker.fences.empty() && queue.front().state.sequence > worker.fences.front())
      return;
    dispatch_queued(worker, queue.front());
  }
}

void Scheduler::dispatch_backlog() {
  Callers passed = 0;
  while (const Callers ready = backlog_.waiting() & ~(preparing_ | held_ | passed)) {
    Call& call = backlog_.next_of(ready);
    const std::uint8_t caller = call.settings.caller;
    if (ScheduledWorker* worker = free_worker(call)) {
      dispatch_queued(*worker, call);
      if (!worker->blocked) backlog_.end_turn(caller);
    } else if (size_ > 1 && !by_load_[static_cast<std::size_t>(Load::OneSlow)].empty()) {
      passed |= only(caller);  // Another's call may be one that can wait behind a slow one.
    } else {
      return;
    }
  }
}

void Scheduler::unblock(unsigned index) {
  ScheduledWorker& worker = *workers_[index];
  worker.blocked = false;
  update_load(worker);
  if (!has_waiting()) return;
  dispatch(worker);
  dispatch_backlog();
}

void Scheduler::prepared(Call& call) {
  remove_waiting(call);
  if (MapTimeout* map = call.settings.map_timeout) map->leave(driver_.now());
  ScheduledWorker* named = call.names_worker() ? workers_[call.settings.worker].get() : nullptr;
  if (named != nullptr) {
    named->preparing = false;
  } else {
    preparing_ &= ~only(call.settings.caller);
  }
  if (call.state.abort_reason) {
    end_aborted(call, false);
  } else if (call.error) {
    driver_.end(call);
  } else {
    enqueue(call, true);
  }
  if (named != nullptr) dispatch(*named);
  dispatch_backlog();
}

void Scheduler::hold(std::uint8_t caller, Deadline until) {
  Deadline earliest = deadlines_.empty() ? never : deadlines_.begin()->settings.deadline;
  if (until == never) {  // A brief hold is not worth the search.
    for (const auto& worker : workers_) {
      for (const Call& call : worker->in_flight)
        earliest = std::min(earliest, call.settings.deadline);
    }
  }
  if (const Deadline now = driver_.now(); earliest != never) {
    until = std::min(until, now + (earliest - now) / 4);
  }
  held_ |= only(caller);
  held_until_[caller] = until;
  next_expiry_ = std::min(next_expiry_, until);
}

[[gnu::noinline]] void Scheduler::release_held(Callers callers) {
  if ((held_ & callers) == 0) return;
  held_ &= ~callers;
  if (!has_waiting()) return;
  for (const auto& worker : workers_) dispatch(*worker);
  dispatch_backlog();
}

// --- Fences.

std::uint64_t Scheduler::add_fence(unsigned index) {
  ScheduledWorker& worker = *workers_[index];
  if (worker.fences.empty() || worker.fences.back() != worker.last_named) {
    worker.fences.push_back(worker.last_named);
  }
  return worker.last_named;
}

bool Scheduler::has_reached(unsigned index, std::uint64_t fence) const {
  const ScheduledWorker& worker = *workers_[index];
  const auto is_before = [&](const Call& call) {
    return call.names_worker() && call.state.sequence <= fence;
  };
  return !worker.preparing && (worker.queue.empty() || !is_before(worker.queue.front())) &&
         std::ranges::none_of(worker.in_flight, is_before);
}

// --- Workers.

void Scheduler::reserve(unsigned workers) {
  while (workers_.size() < workers) {
    workers_.push_back(std::make_unique<ScheduledWorker>());
    workers_.back()->index = static_cast<unsigned>(workers_.size() - 1);
  }
}

void Scheduler::resize(unsigned workers) {
  size_ = workers;
  serving_ = 0;
  // From the back, so that the first worker is the first to be chosen.
  for (std::size_t index = workers_.size(); index-- > 0;) {
    serving_ += index < size_ && !workers_[index]->refusal ? 1U : 0U;
    update_load(*workers_[index]);
  }
  if (serving_ == 0) refuse(0, Error(*workers_[0]->refusal));
  dispatch_backlog();
}

void Scheduler::attach(unsigned index, bool open) {
  ScheduledWorker& worker = *workers_[index];
  if (worker.refusal && index < size_) ++serving_;
  worker.refusal.reset();
  worker.link = open ? ConnectionState::Open : ConnectionState::Closed;
  unblock(index);
}

void Scheduler::set_state(unsigned index, StateFlags state) {
  ScheduledWorker& worker = *workers_[index];
  waiting_ -= worker.state.is_restoring ? 1 : 0;
  waiting_ += state.is_restoring ? 1 : 0;
  worker.state = state;
  update_load(worker);
}

void Scheduler::pause(unsigned index) {
  ScheduledWorker& worker = *workers_[index];
  if (worker.link == ConnectionState::Open) worker.link = ConnectionState::Paused;
  update_load(worker);
}

void Scheduler::refuse(unsigned index, const Error& error) {
  ScheduledWorker& worker = *workers_[index];
  if (!worker.refusal && index < size_) --serving_;
  worker.refusal = error;
  pause(index);
  const auto end_queued = [this](Call& call) {
    dequeue(call);
    fail(call, *refusal_for(call));
  };
  while (!worker.restoring_queue.empty()) end_queued(worker.restoring_queue.front());
  while (!worker.queue.empty()) end_queued(worker.queue.front());
  while (serving_ == 0 && backlog_.waiting() != 0) end_queued(backlog_.next_of(backlog_.waiting()));
}

bool Scheduler::has_calls(unsigned index) const {
  const ScheduledWorker& worker = *workers_[index];
  return !worker.in_flight.empty() || !worker.queue.empty() || !worker.restoring_queue.empty() ||
         worker.preparing;
}

}  // namespace rfaas::detail
