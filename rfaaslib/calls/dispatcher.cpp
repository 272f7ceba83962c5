#include "rfaaslib/calls/dispatcher.hpp"

#include <sched.h>
#include <sys/epoll.h>

#include <algorithm>

#include "base/os/descriptor.hpp"

namespace rfaas::detail {

Dispatcher::Dispatcher(int epoll, base::Clock::duration proof_timeout)
    : scheduler_(*this, proof_timeout), epoll_(epoll) {}

/// Its calls stay in flight until the executor's end has been explained.
[[gnu::noinline]] void Dispatcher::fail(RemoteWorker& worker, const char* reason) {
  if (!std::exchange(worker.usable, false)) return;
  mark_idle(worker);
  worker.route.executor->on_connection_failed(reason);
}

inline void Dispatcher::mark_busy(RemoteWorker& worker) {
  if (worker.busy.is_linked() || !worker.usable) return;
  busy_.push_back(worker);
  if (!worker.armed) unarmed_.push_back(worker);
}

void Dispatcher::mark_idle(RemoteWorker& worker) {
  worker.busy.unlink();
  worker.unarmed.unlink();
  worker.unflushed.unlink();
  if (std::exchange(worker.stalls, false)) --stalls_;
}

// --- Sending.

[[gnu::noinline]] bool Dispatcher::needs_preparing(RemoteWorker& worker, Call& call) {
  rdmalib::Domain& domain = worker.lane.connection()->domain();
  const std::size_t size = call.payload.preparation_size(domain);
  if (size == 0) return false;
  call.payload.large()->destination = domain.shared_from_this();
  copies_.add(call, size);
  return true;
}

inline void Dispatcher::note_sent(RemoteWorker& worker, const Call& call) {
  mark_busy(worker);
  const rdmalib::Connection& connection = *worker.lane.connection();
  if (connection.traits().needs_polling && !worker.stalls && worker.usable &&
      !call.settings.blocking && (call.payload.large() != nullptr || connection.has_unsent())) {
    worker.stalls = true;
    ++stalls_;
  }
}

Dispatcher::Offer Dispatcher::offer(unsigned index, Call& call) {
  RemoteWorker& worker = *workers_[index];
  if (!worker.usable || !worker.lane.acquire() || !worker.lane.has_room()) return Offer::Refused;
  if (call.payload.large() != nullptr && needs_preparing(worker, call)) [[unlikely]] {
    if (scheduler_.is_idle(index) && worker.lane.in_flight() == 0 && !trace_) worker.lane.release();
    return Offer::Preparing;
  }
  if (trace_) [[unlikely]] {
    trace_->sent(call, index);
  }
  use_connection(worker, [&] {
    if (worker.lane.send(call) && !worker.unflushed.is_linked()) unflushed_.push_back(worker);
  });
  note_sent(worker, call);
  if (call.callee->has_state | call.settings.needs_state) [[unlikely]] {
    worker.note_state();
  }
  return Offer::Sent;
}

void Dispatcher::flush() {
  while (!unflushed_.empty()) {
    RemoteWorker& worker = unflushed_.front();
    unflushed_.pop_front();
    use_connection(worker, [&] { worker.lane.flush(); });
  }
}

void Dispatcher::withdraw(unsigned index, std::uint64_t first, std::uint64_t last) {
  const WorkerRoute& route = workers_[index]->route;
  if (route.executor) route.executor->withdraw({route.place, first, last});
}

bool Dispatcher::forget(Call& call) {
  RemoteWorker& worker = *workers_[call.state.worker];
  bool forgotten = false;
  if (worker.usable) use_connection(worker, [&] { forgotten = worker.lane.forget(call); });
  return forgotten;
}

void Dispatcher::stop_executor(unsigned index) {
  if (const auto& executor = workers_[index]->route.executor) executor->stop_for_a_call();
}

// --- Receiving.

[[gnu::noinline]] void Dispatcher::record_end(const Call& call) {
  if (call.error) failures_.add(*call.error);
  if (trace_) trace_->ended(call);
}

void Dispatcher::end(Call& call) {
  if (call.error || trace_) [[unlikely]] {
    record_end(call);
  }
  if (call.payload.large() != nullptr) [[unlikely]] {
    end_large(call);
  } else {
    completions_.complete(call);
  }
}

inline void Dispatcher::accept(RemoteWorker& worker, base::Bytes message) {
  const Lane::Outcome outcome = worker.lane.accept(message);
  if (outcome.withdrawn) [[unlikely]] {
    scheduler_.skipped(*outcome.call);
  } else if (outcome.call != nullptr) {
    if (trace_) [[unlikely]] {
      trace_->replied(*outcome.call, message);
    }
    scheduler_.replied(*outcome.call);
  }
}

/// Returns whether there were any replies. `after_replies` must follow if so.
[[gnu::flatten]] bool Dispatcher::reap(RemoteWorker& worker) {
  Lane& lane = worker.lane;
  const std::uint64_t before = lane.answered();
  use_connection(worker, [&] {
    rdmalib::Connection& connection = *lane.connection();
    while (lane.in_flight() != 0) {
      const base::Bytes message = connection.poll();
      if (message.empty()) break;
      accept(worker, message);
    }
  });
  if (lane.answered() == before) return false;
  lane.expect_requests(lane.answered() - before);
  return true;
}

/// Gives the worker its next calls, or else leaves its lane to direct calls.
void Dispatcher::after_replies(RemoteWorker& worker) {
  if (!worker.link_order.empty()) [[unlikely]] {
    send_link_order(worker);
  }
  scheduler_.unblock(worker.index);
  flush();
  if (!worker.lane.is_acquired() || worker.lane.in_flight() != 0) return;
  if (kept_alarm_ != nullptr && worker.lane.has_kept_result()) completions_.wake(*kept_alarm_);
  mark_idle(worker);
  if (worker.usable && scheduler_.is_idle(worker.index) && !trace_ &&
      !worker.lane.has_kept_result())
    worker.lane.release();
}

inline void Dispatcher::poll_as_caller(RemoteWorker& worker) {
  if (!reap(worker)) return;
  if (worker.route.may_migrate) {
    const auto caller = static_cast<wire::Cpu>(::sched_getcpu());
    const auto sharing = cores_.note(worker.index, worker.lane.cpu(), caller);
    if (sharing && worker.usable && worker.lane.has_room()) {
      const auto cpus = cores_.plan_move(worker.index, *sharing, caller, now());
      if (!cpus.empty()) use_connection(worker, [&] { worker.lane.send_migrate(cpus); });
    }
  }
  after_replies(worker);
}

void Dispatcher::poll(const Call* awaited) {
  constexpr int most_others = 8;
  flush();
  const RemoteWorker* own = nullptr;
  if (awaited != nullptr && awaited->current_phase() == Phase::InFlight) {
    RemoteWorker& worker = *workers_[awaited->state.worker];
    if (worker.busy.is_linked()) poll_as_caller(worker);
    if (awaited->has_ended()) return;
    own = &worker;
  }
  const RemoteWorker* first = nullptr;
  for (int turn = 0; turn < most_others && !busy_.empty() && &busy_.front() != first; ++turn) {
    RemoteWorker& worker = busy_.front();
    busy_.shift_forward();
    if (&worker != own) poll_as_caller(worker);
    if (first == nullptr && worker.busy.is_linked()) first = &worker;
  }
}

void Dispatcher::poll_all() {
  flush();
  to_poll_.clear();
  for (RemoteWorker& worker : busy_) to_poll_.push_back(&worker);
  for (RemoteWorker* worker : to_poll_) {
    if (worker->busy.is_linked() && reap(*worker)) after_replies(*worker);
  }
}

void Dispatcher::on_readable(unsigned index) {
  RemoteWorker& worker = *workers_[index];
  if (!std::exchange(worker.armed, false) || !worker.busy.is_linked()) return;
  unarmed_.push_back(worker);
  if (reap(worker)) after_replies(worker);
}

void Dispatcher::watch_descriptor(RemoteWorker& worker) {
  epoll_event event{.events = EPOLLIN | EPOLLONESHOT, .data = {.u32 = worker.index}};
  const int descriptor = worker.lane.connection()->wake_descriptor();
  if (::epoll_ctl(epoll_, EPOLL_CTL_MOD, descriptor, &event) != 0 &&
      ::epoll_ctl(epoll_, EPOLL_CTL_ADD, descriptor, &event) != 0) {
    base::throw_errno("watch a connection");
  }
}

void Dispatcher::arm(bool all) {
  flush();
  Workers<&RemoteWorker::unarmed> unwatched;
  while (!unarmed_.empty()) {
    RemoteWorker& worker = unarmed_.front();
    unarmed_.pop_front();
    if (!all && !scheduler_.has_waiting() &&
        std::ranges::none_of(scheduler_.in_flight(worker.index), Completions::is_watched)) {
      unwatched.push_back(worker);
      continue;
    }
    use_connection(worker, [&] {
      worker.lane.connection()->arm();
      watch_descriptor(worker);
      worker.armed = true;
    });
    // What came before it was armed wakes nobody. Those replies may bring more calls to any worker.
    if (worker.usable && reap(worker)) {
      after_replies(worker);
      unarmed_.splice(unarmed_.end(), unwatched);
    }
  }
  unarmed_.swap(unwatched);
}

int Dispatcher::arm_for(const Call& call) {
  if (call.current_phase() != Phase::InFlight || scheduler_.has_waiting()) return -1;
  RemoteWorker& worker = *workers_[call.state.worker];
  if (worker.usable) use_connection(worker, [&] { worker.lane.connection()->arm(); });
  const std::uint8_t moves = call.state.moves;
  if (worker.usable && reap(worker)) after_replies(worker);
  const bool waits =
      worker.usable && call.current_phase() == Phase::InFlight && call.state.moves == moves;
  return waits ? worker.lane.connection()->wake_descriptor() : -1;
}

bool Dispatcher::has_slow_call_on_this_cpu() const {
  const auto worker = cores_.worker_on(static_cast<wire::Cpu>(::sched_getcpu()));
  return worker && scheduler_.has_slow_call(*worker);
}

// --- Direct calls.

void Dispatcher::take_back(RemoteWorker& worker) {
  worker.lane.take_from_direct_call();
  after_replies(worker);
}

void Dispatcher::adopt(RemoteWorker& worker, Call* call, base::Bytes reply, const char* failure) {
  worker.lane.take_from_direct_call();
  if (call != nullptr) {
    worker.lane.adopt(*call);
    scheduler_.adopt(worker.index, *call);
    mark_busy(worker);
  }
  if (failure != nullptr) fail(worker, failure);
  if (!reply.empty() && worker.usable) use_connection(worker, [&] { accept(worker, reply); });
  after_replies(worker);
}

// --- Kept results.

RemoteWorker* Dispatcher::worker_with_result_of(const Call& call) {
  RemoteWorker& worker = *workers_[call.state.worker];
  const bool keeps =
      worker.usable && worker.lane.is_acquired() && worker.lane.has_kept_result_of(call);
  return keeps ? &worker : nullptr;
}

std::shared_ptr<rdmalib::Domain> Dispatcher::domain_of_kept(const Call& call) {
  const RemoteWorker* worker = worker_with_result_of(call);
  return worker != nullptr ? worker->lane.connection()->domain().shared_from_this() : nullptr;
}

bool Dispatcher::fetch_kept(const Call& call, Call& fetch) {
  RemoteWorker* worker = worker_with_result_of(call);
  if (worker == nullptr) return false;
  if (trace_) {
    trace_->submitted(fetch);
    trace_->sent(fetch, worker->index);
  }
  use_connection(*worker, [&] { worker->lane.send(fetch); });
  scheduler_.adopt(worker->index, fetch);
  note_sent(*worker, fetch);
  return true;
}

std::vector<const Call*> Dispatcher::kept_results() const {
  std::vector<const Call*> calls;
  for (const auto& worker : workers_) {
    const bool is_ours = worker->usable && worker->lane.is_acquired();
    if (const Call* call = is_ours ? worker->lane.kept_for() : nullptr) calls.push_back(call);
  }
  return calls;
}

void Dispatcher::drop_kept(const Call& call) {
  RemoteWorker* worker = worker_with_result_of(call);
  if (worker == nullptr) return;
  use_connection(*worker, [&] { worker->lane.send_drop(*call.callee); });
  mark_busy(*worker);
}

// --- Copies.

[[gnu::noinline]] void Dispatcher::end_large(Call& call) {
  if (call.payload.staged_bytes() == 0) {
    call.payload.finish(0);
    completions_.complete(call);
  } else {
    call.enter(Phase::Unpacking);
    copies_.add(call, call.payload.large()->placed ? call.state.result_size : 0);
  }
}

void Dispatcher::end_copy(Call& call) {
  copies_.end();
  if (call.current_phase() == Phase::Preparing) {
    scheduler_.prepared(call);
  } else {
    completions_.complete(call);
  }
}

}  // namespace rfaas::detail
