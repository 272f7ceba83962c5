#include "rfaas/call.hpp"
#include "rfaaslib/calls/engine.hpp"

namespace rfaas {
namespace {

using namespace std::chrono_literals;
using base::Clock;
using base::never;
using detail::Call;
using detail::Dispatcher;
using detail::Phase;

/// How long the calls of futures that are dropped one after the other get to finish, in all. Each
/// lease has its own, since its calls run on while those of another are dropped.
constexpr Clock::duration grace_period = 1s;

/// Brief calls end sooner than they could be withdrawn.
constexpr Clock::duration time_before_withdrawing = 1ms;

/// A drop that comes within this time of the last one continues its series.
constexpr Clock::duration longest_gap = 20ms;

[[noreturn]] void throw_no_call() {
  throw Error(ErrorCode::InvalidArgument, "this Future holds no call");
}

[[noreturn]] void throw_failure_of(const Call& call) { throw Error(*call.error); }

/// A thread that asks about a pending call is not in the middle of dropping a batch.
inline Call& usable(Call* call) {
  if (call == nullptr) throw_no_call();
  if (!call->has_ended()) {
    call->engine->check_process();
    detail::this_caller.last_drop = {};
  }
  return *call;
}

void cancel_and_wait(Call& call, bool wants) {
  call.engine->update([&](Dispatcher& dispatcher) {
    dispatcher.poll(&call);
    dispatcher.scheduler().abort(call, ErrorCode::Cancelled);
  });
  call.engine->wait(call, never, {}, wants);
}

/// Ends a call that nobody wants any more. Its caller's other calls are held back meanwhile and for
/// a moment after, because a batch of futures is dropped one by one, and the rest may be next. A
/// single drop holds nothing back while a callback or a sleeping thread waits for some call.
[[gnu::noinline]] void abandon(Call& call) {
  detail::Engine& engine = *call.engine;
  detail::Caller& caller = detail::this_caller;
  const auto now = Clock::now();
  const bool in_series = now <= caller.last_drop + longest_gap;
  if (!in_series) caller.dropping_since = now;
  caller.last_drop = now;

  bool holds = false;
  const std::optional<Clock::time_point> grace_start = engine.update([&](Dispatcher& dispatcher) {
    detail::Scheduler& scheduler = dispatcher.scheduler();
    const bool sent = call.current_phase() == Phase::InFlight;
    holds = in_series || !dispatcher.completions().has_watchers();
    if (holds) scheduler.hold(call.settings.caller, sent ? never : now + longest_gap);
    if (!sent) scheduler.abort(call, ErrorCode::Cancelled);
    Clock::time_point& since = dispatcher.dropping_since(caller.id);
    if (since < caller.dropping_since) since = now;
    return sent ? std::optional(since) : std::nullopt;
  });
  if (!grace_start) {
    engine.wait(call, never, {}, false);
    return;
  }

  if (!engine.wait(call, *grace_start + time_before_withdrawing, {}, false)) {
    engine.update([&](Dispatcher& dispatcher) { dispatcher.scheduler().abandon(call); });
    if (!engine.wait(call, *grace_start + grace_period, {}, false)) cancel_and_wait(call, false);
  }
  caller.last_drop = Clock::now();
  if (!holds) return;
  engine.update([&](Dispatcher& dispatcher) {
    dispatcher.scheduler().hold(call.settings.caller, caller.last_drop + longest_gap);
  });
}

}  // namespace

std::size_t Future::get() {
  Call& call = usable(call_);
  if (!call.has_ended()) call.engine->wait(call, never);
  if (call.error) throw_failure_of(call);
  return call.state.result_size;
}

bool Future::ready() {
  Call& call = usable(call_);
  return call.engine->poll(call);
}

bool Future::wait_for(std::chrono::duration<double> timeout) {
  return ready() || (timeout > 0ns && call_->engine->wait(*call_, base::after(timeout)));
}

void Future::cancel() {
  if (Call& call = usable(call_); !call.has_ended()) cancel_and_wait(call, true);
}

void Future::hand_over(std::function<void(Future)> callback) {
  if (!callback) throw Error(ErrorCode::InvalidArgument, "the callback is empty");
  detail::Engine& engine = *usable(call_).engine;
  engine.check_process();
  engine.callbacks().add(*this, std::move(callback));
}

void Future::drop() noexcept {
  if (!call_->has_ended()) [[unlikely]] {
    if (call_->engine->inherited()) return;  // It is the parent's.
    abandon(*call_);
  }
  recycle(*call_);
}

}  // namespace rfaas
