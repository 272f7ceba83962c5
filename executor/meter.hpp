#pragma once

#include <cstdint>
#include <utility>

#include "base/os/clock.hpp"
#include "common/wire/executor_messages.hpp"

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
  return base::Clock::now().time_since_epoch().count();
#endif
}

/// The counter and the clock at one moment. Two of these give the length of a tick.
struct ClockSample {
  std::int64_t count = 0;
  base::Clock::time_point time;

  static ClockSample now();
};

/// Counts one worker's calls and time into its status, where the manager can always read them.
class Meter {
 public:
  Meter() = default;
  Meter(wire::WorkerStatus& status, const ClockSample& process_start);

  /// The worker starts to poll at this tick, after it has slept.
  void resume(std::int64_t now) { polling_since_ = now; }
  void count_polling(std::int64_t now) {
    add(status_->hot_polling_ticks, now - std::exchange(polling_since_, now));
  }

  [[nodiscard]] std::int64_t last_tick() const { return polling_since_; }

  /// Before the function runs, since it may never return.
  void count_call() { add(status_->calls, std::uint64_t{1}); }
  void count_run(std::int64_t start, std::int64_t end) {
    wire::WorkerStatus& status = *status_;
    add(status.hot_polling_ticks, start - std::exchange(polling_since_, end));
    add(status.function_ticks, end - start);
  }

  [[nodiscard]] std::int64_t ticks_in(std::chrono::nanoseconds time) const;

 private:
  template <class Count>
  static void add(std::atomic<Count>& counter, Count amount) {
    counter.store(counter.load(std::memory_order_relaxed) + amount, std::memory_order_relaxed);
  }

  wire::WorkerStatus* status_ = nullptr;
  std::int64_t polling_since_ = 0;
};

}  // namespace rfaas::executor
