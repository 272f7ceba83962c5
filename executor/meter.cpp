#include "executor/meter.hpp"

#include <limits>

namespace rfaas::executor {

ClockSample ClockSample::now() {
  // The tightest of a few tries, since the thread may lose its core between two readings.
  ClockSample best;
  std::int64_t tightest = std::numeric_limits<std::int64_t>::max();
  for (int attempt = 0; attempt < 4; ++attempt) {
    const std::int64_t before = ticks();
    const auto time = base::Clock::now();
    const std::int64_t width = ticks() - before;
    if (width >= tightest) continue;
    tightest = width;
    best = {before + width / 2, time};
  }
  return best;
}

namespace {

double tick_nanoseconds(const ClockSample& from, const ClockSample& to) {
  return std::chrono::duration<double, std::nano>(to.time - from.time).count() /
         static_cast<double>(std::max<std::int64_t>(to.count - from.count, 1));
}

}  // namespace

Meter::Meter(wire::WorkerStatus& status, const ClockSample& process_start) : status_(&status) {
  status.tick_ns = tick_nanoseconds(process_start, ClockSample::now());
}

std::int64_t Meter::ticks_in(std::chrono::nanoseconds time) const {
  return static_cast<std::int64_t>(static_cast<double>(time.count()) / status_->tick_ns);
}

}  // namespace rfaas::executor
