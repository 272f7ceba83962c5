#include "rfaaslib/calls/callbacks.hpp"

#include <fmt/core.h>

#include "rfaaslib/calls/engine.hpp"

namespace rfaas::detail {

void Callbacks::add(Future& future, std::function<void(Future)> callback) {
  // The callback may drop the call, and with it the engine, before this has returned.
  const std::shared_ptr<Engine> engine = FutureAccess::call_of(future).engine;
  {
    const base::Lock lock(thread_.mutex);
    if (thread_.may_start) {
      thread_.handle = start_thread("rfaas-callbacks", [this, engine] { serve(*engine); });
      engine->update([this](Dispatcher& /*dispatcher*/) { state_ = State::Serving; });
      thread_.may_start = false;
    }
  }
  Call& call = FutureAccess::release(future);
  call.callback = std::move(callback);
  const bool queued = engine->update([&](Dispatcher& dispatcher) {
    if (state_ == State::NoThread) return false;
    dispatcher.scheduler().resume(call);
    dispatcher.completions().forward(call, queue_);
    return true;
  });
  if (!queued) {
    engine->wait(call, base::never);
    run(call);
  }
}

void Callbacks::serve(Engine& engine) {
  for (bool serving = true; serving;) {
    CallList ended = engine.update([&](Dispatcher& /*dispatcher*/) {
      serving = state_ != State::Finishing || !queue_.calls.empty();
      if (!serving) state_ = State::NoThread;
      return Completions::collect(queue_);
    });
    if (ended.empty() && serving) sleep_while(&queue_.signal, 0, base::never);
    while (!ended.empty()) {
      Call& call = ended.front();
      ended.pop_front();
      run(call);
    }
  }
}

void Callbacks::run(Call& call) const {
  const std::function<void(Future)> callback = std::exchange(call.callback, nullptr);
  try {
    callback(FutureAccess::of(call));
  } catch (const std::exception& error) {
    log_(LogLevel::Warning, fmt::format("a completion callback threw: {}", error.what()));
  } catch (...) {
    log_(LogLevel::Warning, "a completion callback threw");
  }
}

void Callbacks::finish(Engine& engine) {
  thread_.finish([&] {
    engine.update([this](Dispatcher& dispatcher) {
      state_ = State::Finishing;
      dispatcher.completions().wake(queue_);
    });
  });
}

}  // namespace rfaas::detail
