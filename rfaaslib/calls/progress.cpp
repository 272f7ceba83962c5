// Who polls for an Engine's calls, who spins, and who sleeps.

#include <poll.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>

#include <array>

#include "rfaaslib/calls/engine.hpp"
#include "rfaaslib/threads.hpp"

namespace rfaas::detail {
namespace {

using namespace std::chrono_literals;
using base::Backoff;
using base::Clock;
using base::Deadline;
using base::never;

/// Long enough that waking up adds little to a call that outlasts it.
constexpr Clock::duration call_spin = 500us;
constexpr Clock::duration map_spin = 100us;

/// A payload takes time to move, and on some transports moves only while this end polls.
Clock::duration spin_time(const Call& call) {
  return call_spin +
         std::chrono::nanoseconds(std::min<std::size_t>(call.input_size * 2, 20'000'000));
}

}  // namespace

// --- Callers.

bool Engine::poll(Call& call) {
  if (!call.has_ended() && lock_.try_lock()) {
    polled_.store(true, std::memory_order_relaxed);
    dispatcher_.scheduler().resume(call);
    dispatcher_.poll(&call);
    unlock(nullptr);
  }
  return call.has_ended();
}

/// One thread polls for all. On shared cores a few take turns, since a yield costs a fraction of
/// sleeping and being woken.
inline bool Engine::may_poll(Caller::Role role) const {
  const unsigned most = role == Caller::Role::Competitor ? std::max(2U, size()) : 1;
  return this_caller.role != Caller::Role::None || pollers_.load(std::memory_order_relaxed) < most;
}

inline void Engine::start_polling(Caller::Role role) {
  if (this_caller.role != Caller::Role::None || !may_poll(role)) return;
  this_caller.role = role;
  pollers_.store(pollers_.load(std::memory_order_relaxed) + 1, std::memory_order_relaxed);
  if (role == Caller::Role::Competitor) dispatcher_.completions().add_competitor();
}

void Engine::stop_polling() {
  const Caller::Role role = std::exchange(this_caller.role, Caller::Role::None);
  if (role == Caller::Role::None) return;
  pollers_.store(pollers_.load(std::memory_order_relaxed) - 1, std::memory_order_relaxed);
  if (role == Caller::Role::Competitor) dispatcher_.completions().remove_competitor();
}

/// Polls until `done`, unless another thread does that for all. False if it is time to sleep: after
/// `limit`, or at once if this thread has nothing to do on a core that others want.
template <class Done>
bool Engine::spin(Call* call, Done done, Clock::duration limit, Backoff& backoff, const Call* own,
                  const Call* wanted) {
  for (bool worth_it = true; worth_it && !done();) {
    const bool shared = Backoff::core_is_shared();
    const Caller::Role role = shared && call != nullptr && call->callee->is_brief()
                                  ? Caller::Role::Competitor
                                  : Caller::Role::Poller;
    if (!may_poll(role)) {
      worth_it = !shared;
    } else if (lock_.try_lock()) {
      start_polling(role);
      polled_.store(true, std::memory_order_relaxed);
      if (wanted != nullptr) dispatcher_.scheduler().resume(*wanted);
      dispatcher_.poll(call);
      const bool in_the_way = !done() && dispatcher_.has_slow_call_on_this_cpu();
      while (!done() && !in_the_way && !has_deferred_work() && !lock_.wanted() &&
             backoff.keep_core(limit)) {
        dispatcher_.poll(call);
      }
      if (done()) stop_polling();
      unlock(own);
      if (done()) break;
      worth_it = !in_the_way || backoff.give_way(limit);
    }
    worth_it = worth_it && backoff.worth_spinning(limit);
  }
  if (this_caller.role != Caller::Role::None) {
    const Section section(*this, nullptr);
    stop_polling();
  }
  return done();
}

/// Has the reply itself wake this thread, which saves a wake-up of the progress thread. That is for
/// a thread that waits alone. Returns whether the call has ended.
bool Engine::sleep_on_connection(Call& call) {
  while (!call.has_ended()) {
    std::array<pollfd, 2> sources{{{-1, POLLIN, 0}, {-1, POLLIN, 0}}};
    {
      const Section section(*this, &call);
      if (sleeper_bell_in_use_ || pollers_ != 0 || dispatcher_.completions().has_watchers()) break;
      dispatcher_.scheduler().resume(call);
      sources[0].fd = dispatcher_.arm_for(call);
      if (sources[0].fd < 0) break;
      sources[1].fd = sleeper_bell_.get();
      sleeper_ = &call;
      sleeper_moves_ = call.state.moves;
      sleeper_bell_in_use_ = true;
    }
    ::poll(sources.data(), sources.size(), -1);
    const Section section(*this, &call);
    if (eventfd_t rung = 0; std::exchange(sleeper_, nullptr) == nullptr) {
      ::eventfd_read(sleeper_bell_.get(), &rung);
    }
    sleeper_bell_in_use_ = false;
    dispatcher_.poll(&call);
  }
  return call.has_ended();
}

void Engine::sleep_until_ended(Call& call, Deadline deadline) {
  for (Phase phase = call.current_phase(); phase != Phase::Ended; phase = call.current_phase()) {
    if (deadline != never && Clock::now() >= deadline) break;
    sleep_while(&call.phase, static_cast<std::uint32_t>(phase), deadline);
  }
  update([&](Dispatcher& dispatcher) { dispatcher.completions().end_sleep(call); });
}

bool Engine::wait(Call& call, Deadline deadline, Backoff backoff, bool wants) {
  Clock::duration limit = spin_time(call);
  if (deadline != never) limit = std::min(limit, deadline - Clock::now());
  // A wait with a deadline leaves even its own large copy to another thread.
  const Call* own = deadline == never ? &call : nullptr;
  const auto has_ended = [&] { return call.has_ended(); };
  if (spin(&call, has_ended, limit, backoff, own, wants ? &call : nullptr)) return true;
  if (deadline == never ? wants && sleep_on_connection(call) : Clock::now() >= deadline) {
    return call.has_ended();
  }
  update(
      [&](Dispatcher& dispatcher) {
        if (wants) dispatcher.scheduler().resume(call);
        dispatcher.completions().begin_sleep(call);
      },
      own);
  sleep_until_ended(call, deadline);
  return call.has_ended();
}

CallList Engine::collect(EndedCalls& queue) {
  const auto has_calls = [&] { return queue.signal.load(std::memory_order_acquire) != 0; };
  if (Backoff backoff; !spin(nullptr, has_calls, map_spin, backoff, nullptr, nullptr)) {
    update([&](Dispatcher& dispatcher) { dispatcher.completions().watch(queue); });
    while (!has_calls()) sleep_while(&queue.signal, 0, never);
  }
  return update([&](Dispatcher& /*dispatcher*/) { return Completions::collect(queue); });
}

void Engine::wait_for_any(std::span<Call* const> calls) {
  check_process();
  EndedCalls queue;
  update([&](Dispatcher& dispatcher) {
    for (Call* call : calls) {
      if (call->settings.completions == &queue && !call->has_ended())
        continue;  // It is listed twice.
      if (!queue.calls.empty()) break;
      dispatcher.scheduler().resume(*call);
      if (call->has_ended()) {
        dispatcher.completions().forward(*call, queue);
      } else {
        call->settings.completions = &queue;
      }
    }
  });
  collect(queue);
  update([&](Dispatcher& /*dispatcher*/) {
    for (Call* call : calls) call->settings.completions = nullptr;
    Completions::collect(queue);
  });
}

[[gnu::noinline]] void Engine::end_turn() {
  if (!Backoff::core_is_shared() || inherited()) {
    Backoff::end_turn();
    return;
  }
  Call placeholder;
  const bool swapped = update([&](Dispatcher& dispatcher) {
    const bool sleeps = dispatcher.completions().swap_with_sleeper(placeholder);
    if (!sleeps) dispatcher.completions().add_competitor();
    return sleeps;
  });
  if (swapped) {
    sleep_until_ended(placeholder, never);
    Backoff::start_turn();
  } else {
    Backoff::end_turn();
    update([](Dispatcher& dispatcher) { dispatcher.completions().remove_competitor(); });
  }
}

// --- The progress thread.

/// Has the progress thread do what no caller is doing.
///
/// For a sleeper's sake it is woken by the very next reply. Otherwise it only looks in every
/// millisecond, since a caller that is about to poll is served faster without it.
void Engine::hand_over() {
  bool wake_progress = false;
  if (pollers_.load(std::memory_order_relaxed) == 0) {
    if (dispatcher_.completions().has_watchers()) dispatcher_.arm(false);
    if (dispatcher_.needs_polling()) wake_progress = !ticking_.exchange(true);
  }
  if (const Deadline expiry = dispatcher_.scheduler().next_expiry();
      expiry < planned_expiry_.load()) {
    planned_expiry_ = expiry;
    wake_progress = true;
  }
  // Last, since arming takes replies.
  if (must_ring_sleeper()) {
    sleeper_ = nullptr;
    ::eventfd_write(sleeper_bell_.get(), 1);
  }
  if (wake_progress && progress_bell_) ::eventfd_write(progress_bell_.get(), 1);
}

void Engine::make_progress() {
  constexpr unsigned ticks_between_checks = 32;
  std::array<epoll_event, 64> events{};
  for (unsigned ticks = 1; !stopping_; ++ticks) {
    const int timeout = base::milliseconds_until(planned_expiry_);
    const int count = ::epoll_wait(epoll_.get(), events.data(), events.size(),
                                   ticking_ && timeout != 0 ? 1 : timeout);
    const auto ready = std::span(events).first(count < 0 ? 0U : static_cast<unsigned>(count));
    const bool due = Clock::now() >= planned_expiry_.load();
    if (!due && count == 1 && ready[0].data.u32 == CallSettings::any_worker) continue;
    const bool polled = polled_.exchange(false);
    if (!due && ready.empty() && polled && ticks % ticks_between_checks != 0) continue;

    const Section section(*this, nullptr);
    for (const epoll_event& event : ready) {
      if (event.data.u32 != CallSettings::any_worker) dispatcher_.on_readable(event.data.u32);
    }
    if (due) {
      dispatcher_.poll_all();
      dispatcher_.scheduler().expire();
      planned_expiry_ = dispatcher_.scheduler().next_expiry();
    }
    if (!polled && dispatcher_.needs_polling()) dispatcher_.arm(true);
    ticking_ = dispatcher_.needs_polling();
  }
}

void Engine::stop_progress() {
  const base::Lock joining(thread_mutex_);
  stopping_ = true;
  base::Lock lock(lock_);
  if (progress_bell_) ::eventfd_write(progress_bell_.get(), 1);
  lock.unlock();
  if (progress_thread_.joinable()) progress_thread_.join();
  lock.lock();
  epoll_ = {};
  progress_bell_ = {};
  if (!sleeper_bell_in_use_) sleeper_bell_ = {};
}

}  // namespace rfaas::detail
