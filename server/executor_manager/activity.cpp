#include "server/executor_manager/activity.hpp"

#include <algorithm>
#include <cmath>

namespace rfaas::node {

const wire::Activity& ActivityMeter::sample(std::vector<WorkerCounts> workers, base::Deadline now) {
  using Seconds = std::chrono::duration<double>;
  constexpr double most_calls = 1e15;  // A function can write anything into the counts.
  const Seconds interval = now - sampled_;
  if (interval < std::chrono::milliseconds(200)) return latest_;
  before_.resize(workers.size());
  double busy = 0;
  double calls = 0;
  for (std::size_t i = 0; i < workers.size(); ++i) {
    const std::uint64_t started = workers[i].calls - std::min(workers[i].calls, before_[i].calls);
    calls += static_cast<double>(started);
    // A call's time is counted only when it returns.
    const bool is_running = workers[i].progress.is_running() || workers[i].tasks.running != 0;
    const bool in_long_call = is_running && started <= 1;
    const Seconds counted = workers[i].function_time - before_[i].function_time;
    busy += in_long_call ? 1 : std::clamp(counted / interval, 0.0, 1.0);
  }
  const auto whole = [](double value) { return static_cast<std::uint64_t>(std::llround(value)); };
  latest_.busy_millicores = whole(1000 * busy * cores_per_worker_);
  latest_.calls_per_second = whole(std::min(calls / interval.count(), most_calls));
  before_ = std::move(workers);
  sampled_ = now;
  return latest_;
}

}  // namespace rfaas::node
