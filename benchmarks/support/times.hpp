#pragma once

#include <algorithm>
#include <chrono>
#include <vector>

#include "base/os/clock.hpp"

namespace rfaas::bench {

using base::Clock;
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

/// How many untimed repetitions come before that many timed ones.
inline std::size_t warmup_for(std::size_t repetitions) {
  return std::clamp<std::size_t>(repetitions / 10, 1, 1000);
}

/// Long enough for a process that has just answered to be asleep in the kernel.
inline constexpr Time time_to_fall_asleep = std::chrono::microseconds(50);

/// Lets the time pass without sleeping, so that this core does not cool down.
void idle_for(Time time);

/// Times steps one by one, as calls are timed: each includes one reading of the clock, and a tenth
/// as many untimed ones come first. Each follows a `rest`. Stops early after `budget`.
template <class Step>
Times time_steps(std::size_t repetitions, Time budget, Time rest, Step step) {
  Times times(repetitions);
  const std::size_t untimed = warmup_for(repetitions);
  const auto deadline = base::after(budget);
  std::size_t timed = 0;
  for (std::size_t number = 0; timed < repetitions; ++number) {
    if (rest != Time::zero()) idle_for(rest);
    const auto start = Clock::now();
    step();
    const auto end = Clock::now();
    if (number >= untimed || end >= deadline) times[timed++] = end - start;
    if (end >= deadline) break;
  }
  times.resize(timed);
  return times;
}

}  // namespace rfaas::bench
