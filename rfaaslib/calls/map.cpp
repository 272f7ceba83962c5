#include "rfaaslib/calls/map.hpp"

namespace rfaas::detail {

Map::Map(std::shared_ptr<Engine> engine, Callee& callee, const CallOptions& options,
         std::size_t calls)
    : engine_(std::move(engine)), callee_(callee), options_(options), calls_(calls) {
  if (options.timeout && base::after(*options.timeout) != base::never) {
    timeout_ = {std::chrono::ceil<base::Clock::duration>(
        std::max(*options.timeout, options.timeout->zero()))};
  }
}

Map::~Map() {
  // In a forked child the calls are the parent's.
  while (pending_ != 0 && !engine_->inherited()) recycle(next_ended());
}

bool Map::wants_call() const {
  if (started_ == calls_) return false;
  const std::size_t lanes = options_.worker ? 1 : engine_->size();
  // With one lane, a call would go straight into the ring whatever its depth.
  std::size_t per_lane = short_calls_ || lanes > 1 ? 2 : 1;
  if (callee_.is_brief()) per_lane = lanes > 1 ? rdmalib::ring_slots / 2 : rdmalib::ring_slots;
  if (pending_ < per_lane * lanes) return true;
  // When a brief function turns slow, its calls fill the window and sit behind busy workers.
  return lanes > 1 && pending_ < rdmalib::ring_slots * lanes &&
         engine_->update([](Dispatcher& dispatcher) {
           return dispatcher.scheduler().has_idle_worker() && !dispatcher.scheduler().has_waiting();
         });
}

void Map::start(const Input& in, const Output& out) {
  // The last calls go to whichever worker is free first.
  const bool ahead = short_calls_ && calls_ - started_ > engine_->size();
  const CallSettings settings{.map_timeout = timeout_ ? &*timeout_ : nullptr,
                              .completions = &completions_,
                              .depth = static_cast<std::uint8_t>(ahead ? 2 : 1)};
  if (!timed_since_) {
    timed_since_ = base::Clock::now();
    timed_place_ = started_;
  }
  Engine::submit(engine_, callee_, in, out, options_, settings).place = started_++;
  ++pending_;
}

Call& Map::next_ended() {
  if (ended_.empty()) {
    ended_ = engine_->collect(completions_);
    if (timed_since_) {
      short_calls_ = base::Clock::now() - *timed_since_ < std::chrono::milliseconds(100);
    }
  }
  Call& call = ended_.front();
  ended_.pop_front();
  --pending_;
  if (call.place == timed_place_) timed_since_.reset();
  return call;
}

void Map::deliver_some(const std::function<void(std::size_t, Future)>& done) {
  do {
    Call& call = next_ended();
    done(call.place, FutureAccess::of(call));
  } while (!ended_.empty());
}

}  // namespace rfaas::detail
