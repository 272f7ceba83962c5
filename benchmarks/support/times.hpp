#pragma once

#include <chrono>
#include <vector>

#include "rdmalib/os/clock.hpp"

namespace rfaas::bench {

using rdmalib::Clock;
using Time = std::chrono::nanoseconds;
using Times = std::vector<Time>;

/// Some measured times, in order of size. There is at least one.
class Distribution {
 public:
  explicit Distribution(Times times);

  /// By nearest rank: the least time that `per_mille` thousandths of them do not exceed.
  [[nodiscard]] Time quantile(std::size_t per_mille) const;
  [[nodiscard]] Time median() const { return quantile(500); }

 private:
  Times sorted_;
};

Time sum(const Times& times);

inline double microseconds(Time time) {
  return std::chrono::duration<double, std::micro>(time).count();
}

/// Long enough for a process that has just answered to be asleep in the kernel.
inline constexpr Time time_to_fall_asleep = std::chrono::microseconds(50);

/// Lets the time pass without sleeping, so that this core does not cool down.
void idle_for(Time time);

}  // namespace rfaas::bench
