// Who polls for an Engine's calls, who spins, and who sleeps.

#include <sys/epoll.h>
#include <sys/eventfd.h>

#include <array>

#include "rfaaslib/calls/engine.hpp"
#include "rfaaslib/threads.hpp"

namespace rfaas::detail {
namespace {

using namespace std::chrono_literals;
using rdmalib::Backoff;
using rdmalib::Clock;
using rdmalib::Deadline;
using rdmalib::never;

/// Long enough that waking up adds little to a call that outlasts it.
constexpr Clock::duration call_spin = 500us;
constexpr Clock::duration map_spin = 100us;

/// A payload takes time to move, and on some transports moves only while this end polls.
Clock::duration spin_time(const Call& call) {
  return call_spin + std::chrono::nanoseconds(std::min<std::size_t>(call.input_size * 2, 20'000'000));
}

}  // namespace

// --- Callers.

bool Engine::poll(Call& call) {
  if (!call.has_ended() && lock_.try_lock()) {
    polled_.store(true, std::memory_order_relaxed);
    dispatcher_.scheduler().resume(call.terms.caller);
    dispatcher_.poll(&call);
    unlock(nullptr);
  }
  return call.has_ended();
}

inline void Engine::stop_polling() {
  if (poller_.load(std::memory_order_relaxed) == &this_caller) {
    poller_.store(nullptr, std::memory_order_relaxed);
  }
}

/// Polls until `done`, unless another thread does that for all. False if it is time to sleep, and
/// the caller must then `stop_polling`.
///
/// On a shared core the poller yields after each look, since the worker may need this very core,
/// and the other threads sleep at once.
template <class Done>
bool Engine::spin(Call* call, Done done, Clock::duration limit, Backoff& backoff, const Call* own,
                  const Call* wanted) {
  const auto may_poll = [this] {
    const Caller* poller = poller_.load(std::memory_order_relaxed);
    return poller == nullptr || poller == &this_caller;
  };
  while (!done()) {
    const bool shared = Backoff::core_is_shared();
    if (!may_poll()) {
      if (shared) return false;
    } else if (lock_.try_lock()) {
      if (may_poll()) poller_.store(&this_caller, std::memory_order_relaxed);
      polled_.store(true, std::memory_order_relaxed);
      if (wanted != nullptr) dispatcher_.scheduler().resume(wanted->terms.caller);
      do {
        dispatcher_.poll(call);
      } while (!done() && !shared && !has_chores() && !lock_.wanted() && backoff.keep_core(limit));
      if (done()) stop_polling();
      unlock(own);
      if (done()) break;
    }
    if (!(shared ? backoff.worth_yielding(limit) : backoff.worth_spinning(limit))) return false;
  }
  if (poller_.load(std::memory_order_relaxed) == &this_caller) {
    const Section section(*this, nullptr);
    stop_polling();
  }
  return true;
}

bool Engine::wait(Call& call, Deadline deadline, Backoff backoff, bool wants) {
  Clock::duration limit = spin_time(call);
  if (deadline != never) limit = std::min(limit, deadline - Clock::now());
  // A wait with a deadline leaves even its own large copy to another thread.
  const Call* own = deadline == never ? &call : nullptr;
  const auto has_ended = [&] { return call.has_ended(); };
  if (spin(&call, has_ended, limit, backoff, own, wants ? &call : nullptr)) return true;

  {
    const Section section(*this, own);
    stop_polling();
    if (wants) dispatcher_.scheduler().resume(call.terms.caller);
    if (Clock::now() < deadline) dispatcher_.completions().watch(call);
  }
  for (Phase phase = call.now(); phase != Phase::Ended; phase = call.now()) {
    if (deadline != never && Clock::now() >= deadline) return false;
    sleep_while(&call.phase, static_cast<std::uint32_t>(phase), deadline);
  }
  return true;
}

CallList Engine::collect(CompletionQueue& queue) {
  const auto has_calls = [&] { return queue.signal.load(std::memory_order_acquire) != 0; };
  if (Backoff backoff; !spin(nullptr, has_calls, map_spin, backoff, nullptr, nullptr)) {
    {
      const Section section(*this, nullptr);
      stop_polling();
      dispatcher_.completions().watch(queue);
    }
    while (!has_calls()) sleep_while(&queue.signal, 0, never);
  }
  return update([&](Dispatcher& /*dispatcher*/) { return Completions::collect(queue); });
}

// --- The progress thread.

/// Has the progress thread do what no caller is doing.
///
/// For a sleeper's sake it is woken by the very next reply. Otherwise it only looks in every
/// millisecond, since a caller that is about to poll is served faster without it.
void Engine::hand_over() {
  bool nudge = false;
  if (poller_.load(std::memory_order_relaxed) == nullptr) {
    if (dispatcher_.completions().has_watchers()) dispatcher_.arm(false);
    if (dispatcher_.needs_polling()) nudge = !ticking_.exchange(true);
  }
  if (const Deadline expiry = dispatcher_.scheduler().next_expiry(); expiry < planned_expiry_.load()) {
    planned_expiry_ = expiry;
    nudge = true;
  }
  if (nudge && nudge_) ::eventfd_write(nudge_.get(), 1);
}

void Engine::make_progress() {
  constexpr unsigned ticks_between_checks = 32;
  std::array<epoll_event, 64> events{};
  for (unsigned ticks = 1; !stopping_; ++ticks) {
    const int timeout = rdmalib::milliseconds_until(planned_expiry_);
    const int count = ::epoll_wait(epoll_.get(), events.data(), events.size(),
                                   ticking_ && timeout != 0 ? 1 : timeout);
    const auto ready = std::span(events).first(count < 0 ? 0U : static_cast<unsigned>(count));
    const bool due = Clock::now() >= planned_expiry_.load();
    if (!due && count == 1 && ready[0].data.u32 == Terms::any_worker) continue;
    const bool polled = polled_.exchange(false);
    if (!due && ready.empty() && polled && ticks % ticks_between_checks != 0) continue;

    const Section section(*this, nullptr);
    for (const epoll_event& event : ready) {
      if (event.data.u32 != Terms::any_worker) dispatcher_.on_readable(event.data.u32);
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
  const rdmalib::Lock joining(thread_mutex_);
  stopping_ = true;
  rdmalib::Lock lock(lock_);
  if (nudge_) ::eventfd_write(nudge_.get(), 1);
  lock.unlock();
  if (progress_thread_.joinable()) progress_thread_.join();
  lock.lock();
  epoll_ = {};
  nudge_ = {};
}

}  // namespace rfaas::detail
