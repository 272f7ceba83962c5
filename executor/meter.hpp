#pragma once

#include <cstdint>

#include "common/wire/executor_messages.hpp"
#include "rdmalib/os/clock.hpp"

namespace rfaas::executor {

/// The processor's own counter, which costs a fraction of a clock_gettime.
inline std::int64_t ticks() {
#if defined(__x86_64__)
  return static_cast<std::int64_t>(__builtin_ia32_rdtsc());
#elif defined(__aarch64__)
  std::int64_t count = 0;
  asm volatile("mrs %0, cntvct_el0" : "=r"(count));
  return count;
#else
  return rdmalib::Clock::now().time_since_epoch().count();
#endif
}

/// The counter and the clock at one moment. Two of these give the length of a tick.
struct Moment {
  std::int64_t count = 0;
  rdmalib::Clock::time_point time;

  static Moment now();
};

/// Counts one worker's calls and time into its status, where the manager can always read them.
class Meter {
 public:
  Meter(wire::WorkerStatus& status, const Moment& process_start);

  /// The worker was spinning from one tick to the other.
  void polled(std::int64_t from, std::int64_t to) {
    add(status_.hot_polling_ns, nanoseconds(to - from));
  }

  void begin_call() { add(status_.calls, 1); }

  /// Returns the function's time in nanoseconds.
  std::uint64_t ran(std::int64_t from, std::int64_t to) {
    const std::uint64_t time = nanoseconds(to - from);
    add(status_.function_ns, time);
    return time;
  }

 private:
  static void add(std::atomic<std::uint64_t>& counter, std::uint64_t amount) {
    counter.store(counter.load(std::memory_order_relaxed) + amount, std::memory_order_relaxed);
  }

  /// Counters of different cores may disagree a little, so a span can come out negative.
  [[nodiscard]] std::uint64_t nanoseconds(std::int64_t span) const {
    const auto time = static_cast<std::int64_t>(static_cast<double>(span) * tick_ns_);
    return static_cast<std::uint64_t>(std::max<std::int64_t>(time, 0));
  }

  wire::WorkerStatus& status_;
  double tick_ns_;
};

}  // namespace rfaas::executor
