#include <fmt/core.h>

#include <algorithm>

#include "rfaas/call.hpp"
#include "rfaaslib/calls/dispatcher.hpp"

namespace rfaas {

using detail::Dispatcher;

const std::string& Function::name() const { return callee_->name; }

std::size_t Function::execute(const detail::In& in, const detail::Out& out,
                              const CallOptions& options) const {
  return Dispatcher::start(dispatcher_, *callee_, in, out, options, {.attended = true}).get();
}

Future Function::async(const detail::In& in, const detail::Out& out,
                       const CallOptions& options) const {
  return Dispatcher::start(dispatcher_, *callee_, in, out, options, {});
}

void Function::run_map(std::size_t inputs, std::size_t outputs,
                       const std::function<void(const Starter&)>& next,
                       const std::function<void(std::size_t, Future)>& done,
                       const CallOptions& options) const {
  if (inputs != outputs) {
    throw Error(ErrorCode::InvalidArgument,
                fmt::format("a map has {} inputs and {} outputs", inputs, outputs));
  }
  std::vector<Future> pending;
  std::vector<std::size_t> places;
  std::size_t started = 0;
  const Starter start = [&](const detail::In& in, const detail::Out& out) {
    // A second call waits in each ring, so that no worker idles for a round trip. The last calls
    // go to whichever worker is free first instead.
    const std::uint8_t depth = inputs - started > dispatcher_->workers().size() ? 2 : 1;
    pending.push_back(Dispatcher::start(dispatcher_, *callee_, in, out, options, {.depth = depth}));
    places.push_back(started++);
  };
  const auto has_room = [&] {
    const auto workers = dispatcher_->workers();
    const std::size_t per_worker = callee_->brief ? rdmalib::ring_slots / 2 : 2;
    if (pending.size() < per_worker * (options.worker ? 1 : workers.size())) return true;
    // When a brief function turns slow, its calls fill the window and sit behind busy workers.
    return !options.worker && pending.size() < rdmalib::ring_slots * workers.size() &&
           std::ranges::any_of(workers, [](const auto* worker) { return worker->load() == 0; });
  };
  const auto hand_over_ended = [&] {
    for (std::size_t i = pending.size(); i-- > 0;) {
      if (!Dispatcher::has_ended(pending[i])) continue;
      std::swap(pending[i], pending.back());
      Future ended = std::move(pending.back());
      const std::size_t place = std::exchange(places[i], places.back());
      pending.pop_back();
      places.pop_back();
      done(place, std::move(ended));
    }
  };

  try {
    while (started < inputs || !pending.empty()) {
      while (started < inputs && has_room()) next(start);
      dispatcher_->wait_for_any(pending);
      hand_over_ended();
    }
  } catch (...) {
    // Dropping them would stop executors, and their state with them, for another call's fault.
    for (Future& call : pending) static_cast<void>(call.wait_for(std::chrono::nanoseconds::max()));
    throw;
  }
}

}  // namespace rfaas
