#include "rfaaslib/calls/map_window.hpp"

#include <algorithm>

namespace rfaas::detail {

bool MapWindow::wants_call() const {
  if (started_ == calls_) return false;
  const auto workers = dispatcher_->workers();
  const std::size_t lanes = options_.worker ? 1 : workers.size();
  // With one lane, a call would go straight into the ring whatever its depth.
  std::size_t per_lane = short_calls_ || lanes > 1 ? 2 : 1;
  if (callee_.brief) per_lane = rdmalib::ring_slots / 2;
  if (pending_.size() < per_lane * lanes) return true;
  // When a brief function turns slow, its calls fill the window and sit behind busy workers.
  return !options_.worker && pending_.size() < rdmalib::ring_slots * lanes &&
         std::ranges::any_of(workers, [](const Worker* worker) { return worker->load() == 0; });
}

void MapWindow::start(const Input& in, const Output& out) {
  // The last calls go to whichever worker is free first.
  const bool ahead = short_calls_ && calls_ - started_ > dispatcher_->workers().size();
  const Dispatcher::Manner manner{.depth = static_cast<std::uint8_t>(ahead ? 2 : 1)};
  pending_.push_back(Dispatcher::start(dispatcher_, callee_, in, out, options_, manner));
  origins_.push_back({started_++, rdmalib::Clock::now()});
}

void MapWindow::hand_over_some(const std::function<void(std::size_t, Future)>& done) {
  dispatcher_->wait_for_any(pending_);
  const auto short_since = rdmalib::Clock::now() - std::chrono::milliseconds(100);
  for (std::size_t i = pending_.size(); i-- > 0;) {
    if (!Dispatcher::has_ended(pending_[i])) continue;
    std::swap(pending_[i], pending_.back());
    Future ended = std::move(pending_.back());
    const Origin origin = std::exchange(origins_[i], origins_.back());
    pending_.pop_back();
    origins_.pop_back();
    short_calls_ = origin.time > short_since;
    done(origin.place, std::move(ended));
  }
}

void MapWindow::wait_for_all() {
  for (Future& call : pending_) static_cast<void>(call.wait_for(std::chrono::hours::max()));
}

}  // namespace rfaas::detail
