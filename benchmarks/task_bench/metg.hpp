#pragma once

#include <cstdint>
#include <optional>
#include <span>

namespace rfaas::task_bench {

/// How a system did with tasks of one length.
struct Point {
  std::uint32_t steps = 0;
  double task_us = 0;         ///< What a task's kernel takes at the peak rate.
  double granularity_us = 0;  ///< Wall time, times cores, over tasks.

  [[nodiscard]] double efficiency() const { return task_us / granularity_us; }
};

/// METG(50%), the minimum effective task granularity: the least at which efficiency is still a half
/// or more. `points` go from long tasks to short ones, and none counts after the first that falls
/// below a half. There is no answer if that is the very first.
inline std::optional<double> metg_us(std::span<const Point> points) {
  const auto margin = [](const Point& point) { return 2 * point.task_us - point.granularity_us; };
  const Point* above = nullptr;
  for (const Point& point : points) {
    if (margin(point) < 0) {
      if (above == nullptr) return std::nullopt;
      // Between two points, granularity is taken to be linear in the task's length.
      const double share = margin(*above) / (margin(*above) - margin(point));
      return above->granularity_us + share * (point.granularity_us - above->granularity_us);
    }
    above = &point;
  }
  return above != nullptr ? std::optional(above->granularity_us) : std::nullopt;
}

}  // namespace rfaas::task_bench
