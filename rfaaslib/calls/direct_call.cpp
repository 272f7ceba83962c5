#include "rfaaslib/calls/direct_call.hpp"

namespace rfaas::detail {

[[gnu::noinline]] std::size_t DirectCall::run_ordinarily(
    const std::shared_ptr<Dispatcher>& dispatcher, Callee& callee, const Input& in,
    const Output& out, const CallOptions& options) {
  return Dispatcher::start(dispatcher, callee, in, out, options, {.attended = true}).get();
}

[[gnu::noinline]] std::size_t DirectCall::carry_on(const DirectCall& self, Worker& worker,
                                                   const rdmalib::Backoff& backoff,
                                                   rdmalib::Bytes reply, const char* failure) {
  Call* call = nullptr;
  try {
    call = &Dispatcher::make_record(self.dispatcher_, self.callee_, self.in_, self.out_,
                                    self.options_, {.attended = true});
  } catch (const std::bad_alloc& error) {
    worker.give_up(error.what());
    throw;
  }
  call->status.pinned = self.options_.worker.has_value();
  if (const auto& timeout = self.options_.timeout) {
    call->status.deadline = rdmalib::after(*timeout - backoff.spent());
  }
  worker.take_over(*call, reply, failure);
  Future future = self.dispatcher_->track(*call);
  self.dispatcher_->wait(*call, rdmalib::never, backoff);
  return future.get();
}

}  // namespace rfaas::detail
