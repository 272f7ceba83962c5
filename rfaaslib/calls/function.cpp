#include <fmt/core.h>

#include <algorithm>

#include "rfaas/call.hpp"
#include "rfaaslib/calls/dispatcher.hpp"

namespace rfaas {

using detail::Dispatcher;
using rdmalib::Clock;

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
  std::vector<std::pair<std::size_t, Clock::time_point>> origins;  // Each one's place and start.
  std::size_t started = 0;
  // Once calls prove short, a second one waits in each ring, so that no worker idles for a round
  // trip. A long call would gain nothing there, and a draining node would have to outlast two.
  bool short_calls = false;
  const Starter start = [&](const detail::In& in, const detail::Out& out) {
    // The last calls go to whichever worker is free first.
    const std::uint8_t depth =
        short_calls && inputs - started > dispatcher_->workers().size() ? 2 : 1;
    pending.push_back(Dispatcher::start(dispatcher_, *callee_, in, out, options, {.depth = depth}));
    origins.emplace_back(started++, Clock::now());
  };
  const auto has_room = [&] {
    const auto workers = dispatcher_->workers();
    const std::size_t lanes = options.worker ? 1 : workers.size();
    // With one lane, a call would go straight into the ring whatever its depth.
    std::size_t per_lane = short_calls || lanes > 1 ? 2 : 1;
    if (callee_->brief) per_lane = rdmalib::ring_slots / 2;
    if (pending.size() < per_lane * lanes) return true;
    // When a brief function turns slow, its calls fill the window and sit behind busy workers.
    return !options.worker && pending.size() < rdmalib::ring_slots * workers.size() &&
           std::ranges::any_of(workers, [](const auto* worker) { return worker->load() == 0; });
  };
  const auto hand_over_ended = [&] {
    for (std::size_t i = pending.size(); i-- > 0;) {
      if (!Dispatcher::has_ended(pending[i])) continue;
      std::swap(pending[i], pending.back());
      Future ended = std::move(pending.back());
      const auto [place, start_time] = std::exchange(origins[i], origins.back());
      short_calls = Clock::now() - start_time < std::chrono::milliseconds(100);
      pending.pop_back();
      origins.pop_back();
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
