#include "rfaas/call.hpp"
#include "rfaaslib/calls/dispatcher.hpp"

namespace rfaas {
namespace {

using namespace std::chrono_literals;
using detail::Call;

[[noreturn]] void throw_no_call() {
  throw Error(ErrorCode::InvalidArgument, "this Future holds no call");
}

[[noreturn]] void throw_failure_of(const Call& call) { throw Error(*call.error); }  // NOLINT

inline Call& usable(Call* call) {
  if (call == nullptr) throw_no_call();
  if (!call->has_ended()) call->dispatcher->check_process();
  return *call;
}

/// Ends a call that nobody wants any more. False in a forked child, where it is the parent's.
[[gnu::noinline]] bool wind_up(Call& call) {
  detail::Dispatcher& dispatcher = *call.dispatcher;
  if (dispatcher.inherited()) return false;
  dispatcher.abort(call, ErrorCode::Cancelled, false);
  if (!dispatcher.wait(call, rdmalib::after(1s))) {
    dispatcher.abort(call, ErrorCode::Cancelled, true);
    dispatcher.wait(call, rdmalib::never);
  }
  return true;
}

}  // namespace

std::size_t Future::get() {
  Call& call = usable(call_);
  if (!call.dispatcher->poll(call)) call.dispatcher->wait(call, rdmalib::never);
  if (call.error) throw_failure_of(call);
  return call.status.size;
}

bool Future::ready() {
  Call& call = usable(call_);
  return call.dispatcher->poll(call);
}

bool Future::wait_for(std::chrono::duration<double> timeout) {
  return ready() || (timeout > 0ns && call_->dispatcher->wait(*call_, rdmalib::after(timeout)));
}

void Future::cancel() {
  Call& call = usable(call_);
  call.dispatcher->abort(call, ErrorCode::Cancelled, true);
  call.dispatcher->wait(call, rdmalib::never);
}

void Future::hand_over(std::function<void(Future)> callback) {
  if (!callback) throw Error(ErrorCode::InvalidArgument, "the callback is empty");
  // The callback may drop the call, and with it the dispatcher, before `then` has returned.
  const std::shared_ptr<detail::Dispatcher> dispatcher = usable(call_).dispatcher;
  dispatcher->check_process();
  dispatcher->then(*this, std::move(callback));
}

void Future::drop() noexcept {
  if (call_->has_ended() || wind_up(*call_)) recycle(*call_);
}

}  // namespace rfaas
