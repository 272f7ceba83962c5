#pragma once

#include <vector>

#include "common/wire/executor_messages.hpp"

namespace rfaas::node {

/// A copy of what one worker has counted.
struct WorkerCounts {
  std::uint64_t calls = 0;
  std::chrono::nanoseconds function_time{};
  std::chrono::nanoseconds hot_polling_time{};
  wire::Progress progress{};
  wire::TaskProgress tasks{};
};

/// Works out how busy an executor is, from its workers' counts at two moments.
class ActivityMeter {
 public:
  ActivityMeter(base::Deadline start, std::uint32_t cores_per_worker)
      : sampled_(start), cores_per_worker_(cores_per_worker) {}

  /// Since the last time, or if that was just now, the same as then.
  const wire::Activity& sample(std::vector<WorkerCounts> workers, base::Deadline now);

 private:
  base::Deadline sampled_;
  std::uint32_t cores_per_worker_;
  std::vector<WorkerCounts> before_;
  wire::Activity latest_;
};

}  // namespace rfaas::node
