#include "rfaaslib/calls/direct_call.hpp"

namespace rfaas::detail {

inline std::size_t DirectCall::result_of(Call& call) const {
  Future future = FutureAccess::of(call);
  const std::size_t size = future.get();
  if (size > call.payload.output.size()) *record_ = std::move(future);
  return size;
}

[[gnu::noinline, gnu::flatten]] std::size_t DirectCall::run_in_place(const DirectCall& self) {
  return self.borrow_and_run<true>();
}

[[gnu::noinline]] std::size_t DirectCall::run_ordinarily(const DirectCall& self) {
  Call& call = Engine::submit(self.engine_, self.callee_, self.in_, self.out_, self.options_,
                              {.blocking = true, .operation = self.operation()});
  return self.result_of(call);
}

[[gnu::noinline]] void DirectCall::hand_back(Engine& engine, RemoteWorker& worker) {
  engine.update([&](Dispatcher& dispatcher) { dispatcher.take_back(worker); });
}

[[gnu::noinline]] std::size_t DirectCall::run_after_giving_back(const DirectCall& self,
                                                                RemoteWorker& worker) {
  if (!worker.lane.give_back()) hand_back(*self.engine_, worker);
  return run_ordinarily(self);
}

[[gnu::noinline]] std::size_t DirectCall::carry_on(const DirectCall& self, RemoteWorker& worker,
                                                   const base::Backoff& backoff, base::Bytes reply,
                                                   const char* failure) {
  Engine& engine = *self.engine_;
  CallSettings settings{.blocking = true, .operation = self.operation()};
  if (const auto& timeout = self.options_.timeout) {
    settings.deadline = base::after(*timeout - backoff.spent());
  }
  Call* call = nullptr;
  try {
    call = &Engine::make_record(self.engine_, self.callee_, self.in_, self.out_, self.options_,
                                settings);
  } catch (const std::bad_alloc& error) {
    engine.update(
        [&](Dispatcher& dispatcher) { dispatcher.adopt(worker, nullptr, {}, error.what()); });
    throw;
  }
  engine.update([&](Dispatcher& dispatcher) { dispatcher.adopt(worker, call, reply, failure); });
  engine.wait(*call, base::never, backoff);
  return self.result_of(*call);
}

}  // namespace rfaas::detail
