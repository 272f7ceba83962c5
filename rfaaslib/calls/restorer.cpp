#include "rfaaslib/calls/restorer.hpp"

#include <fmt/core.h>

#include "rfaaslib/calls/engine.hpp"

namespace rfaas::detail {
namespace {

/// Returns what it throws.
std::exception_ptr restore_worker(Engine& engine, const Restorer::Callback& callback,
                                  unsigned worker) {
  std::exception_ptr failure;
  this_caller.restoring = &engine;
  this_caller.restoring_worker = worker;
  try {
    callback(worker);
  } catch (...) {
    failure = std::current_exception();
  }
  this_caller.restoring = nullptr;
  return failure;
}

}  // namespace

void Restorer::set_callback(const std::shared_ptr<Engine>& engine, Callback callback) {
  if (this_caller.restoring == engine.get()) {
    throw Error(ErrorCode::InvalidArgument,
                "the callback of on_worker_start cannot replace itself");
  }
  Change change{std::move(callback)};
  std::future<std::exception_ptr> done = change.done.get_future();
  {
    const base::Lock lock(thread_.mutex);
    if (!change.callback && !thread_.handle.joinable()) return;
    if (!thread_.may_start) throw Error(ErrorCode::LeaseEnded, "the lease has been released");
    if (!thread_.handle.joinable()) {
      thread_.handle = start_thread("rfaas-restore", [this, engine] { serve(*engine); });
    }
    engine->update([&](Dispatcher& dispatcher) {
      changes_.push_back(std::move(change));
      dispatcher.set_restorer(changes_.back().callback != nullptr);
    });
  }
  if (const std::exception_ptr failure = done.get()) std::rethrow_exception(failure);
}

void Restorer::serve(Engine& engine) {
  Callback callback;
  std::vector<Change> awaited;
  for (bool serving = true; serving;) {
    std::vector<Change> changes;
    const std::atomic<std::uint32_t>* signal = nullptr;
    const std::optional<unsigned> worker = engine.update([&](Dispatcher& dispatcher) {
      changes.swap(changes_);
      serving = !finishing_;
      signal = &dispatcher.restore_signal();
      return dispatcher.begin_restoring();
    });
    for (Change& change : changes) {
      callback = std::exchange(change.callback, nullptr);
      awaited.push_back(std::move(change));
    }

    if (worker) {
      const std::exception_ptr failure =
          callback ? restore_worker(engine, callback, *worker) : nullptr;
      if (failure && awaited.empty()) warn(*worker, failure);
      if (!awaited.empty() && !awaited.back().first_failure) awaited.back().first_failure = failure;
      engine.update(
          [&](Dispatcher& dispatcher) { dispatcher.end_restoring(*worker, callback && !failure); });
      serving = true;
      continue;
    }
    for (Change& change : std::exchange(awaited, {})) {
      change.done.set_value(std::move(change.first_failure));
    }
    if (serving) sleep_while(signal, 0, base::never);
  }
}

void Restorer::warn(unsigned worker, const std::exception_ptr& failure) const {
  std::string reason = "it threw something that is not a std::exception";
  try {
    std::rethrow_exception(failure);
  } catch (const Error& error) {
    if (error.code() == ErrorCode::LeaseEnded) return;
    reason = error.what();
  } catch (const std::exception& error) {
    reason = error.what();
  } catch (...) {
    // It has no message.
  }
  log_(LogLevel::Warning,
       fmt::format("the callback of on_worker_start failed for worker {}: {}", worker, reason));
}

void Restorer::finish(Engine& engine) {
  thread_.finish([&] {
    engine.update([this](Dispatcher& dispatcher) {
      finishing_ = true;
      dispatcher.set_restorer(false);
    });
  });
}

}  // namespace rfaas::detail
