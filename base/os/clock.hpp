#pragma once

#include <algorithm>
#include <chrono>
#include <climits>
#include <cstdint>
#include <ctime>

namespace base {

using Clock = std::chrono::steady_clock;
using Deadline = Clock::time_point;

inline constexpr Deadline never = Deadline::max();

/// The moment `wait` from now, or `never` if that is beyond the clock's range.
template <class Rep, class Period>
Deadline after(std::chrono::duration<Rep, Period> wait) {
  constexpr std::chrono::duration<double> century = std::chrono::hours(24 * 365 * 100);
  if (!(std::chrono::duration<double>(wait) < century)) return never;  // NaN too.
  return Clock::now() + std::chrono::ceil<Clock::duration>(std::max(wait, wait.zero()));
}

/// The same, but a wait of seconds may come out up to 20 ms longer. That allows a clock which ticks
/// coarsely, and costs a fraction as much to read.
inline Deadline soon_after(std::chrono::duration<double> wait) {
  const double seconds = wait.count();
  if (!(seconds >= 2 && seconds < 1e9)) return after(wait);
  timespec now{};
  ::clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
  const auto ahead = static_cast<std::int64_t>((seconds + 0.02) * 1e9);
  return Deadline(std::chrono::seconds(now.tv_sec) + std::chrono::nanoseconds(now.tv_nsec + ahead));
}

/// The timeout to give poll or epoll_wait. Rounded up, so that a wait never ends early.
inline int milliseconds_until(Deadline deadline) {
  if (deadline == never) return -1;
  const auto left = std::chrono::ceil<std::chrono::milliseconds>(deadline - Clock::now()).count();
  return static_cast<int>(std::clamp<decltype(+left)>(left, 0, INT_MAX));
}

}  // namespace base
