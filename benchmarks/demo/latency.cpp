#include "benchmarks/demo/latency.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "benchmarks/support/cores.hpp"
#include "benchmarks/support/floors.hpp"
#include "benchmarks/support/measure.hpp"
#include "common/reports/table.hpp"

namespace rfaas::demo {
namespace {

using namespace std::chrono_literals;
using bench::Time;
using bench::Times;

/// A call and its floor take turns, and the turn with the middle ratio is shown. A virtual
/// machine's cores move, which changes both several times over from one moment to the next.
constexpr std::size_t turns = 5;
constexpr Time floor_budget = 200ms;

struct Case {
  const char* name;
  bool cold;
  std::chrono::milliseconds hot_timeout;
  std::size_t repetitions;  ///< In each turn.
  Times (*floor)(std::size_t, Time);
  const char* floor_name;
};

/// In microseconds.
struct TimedPair {
  double median = 0;
  double p99 = 0;
  double floor = 1;

  [[nodiscard]] double ratio() const { return median / floor; }
};

Times time_calls(const Case& which, LeaseOptions options) {
  options.hot_timeout = which.hot_timeout;
  const bench::Workload workload{.lease = options,
                                 .function = "echo",
                                 .size = 8,
                                 .output_room = 8,
                                 .repetitions = which.repetitions,
                                 .warmup_repetitions = which.repetitions / 10};
  const bench::PlacedClient client({}, options);
  return which.cold ? bench::measure_cold_starts(client.get(), workload, 5ms).times
                    : bench::measure_calls(client.get(), workload).times;
}

std::vector<reports::Cell> measure(const Case& which, LeaseOptions options) {
  const bool two_cores = bench::allowed_cores().size() >= 2;
  const bool has_floor = two_cores || which.cold;
  options.pin_threads = two_cores && !which.cold;
  std::array<TimedPair, turns> all;
  for (TimedPair& turn : all) {
    const bench::Distribution times(time_calls(which, options));
    turn.median = bench::microseconds(times.median());
    turn.p99 = bench::microseconds(times.quantile(990));
    if (!has_floor) continue;
    const bench::Distribution floor(which.floor(which.repetitions, floor_budget));
    turn.floor = bench::microseconds(floor.median());
  }

  std::ranges::sort(all, {}, &TimedPair::ratio);
  const TimedPair& middle = all[turns / 2];
  const reports::Cell median(middle.median, 2);
  const reports::Cell p99(middle.p99, 2);
  if (!has_floor) return {which.name, median, p99, {}, {}, "not measured: it takes two cores"};
  return {which.name, median, p99, {middle.floor, 2}, {middle.ratio(), 2}, which.floor_name};
}

}  // namespace

void show_latency(const LeaseOptions& options) {
  reports::Table table({{"case", "CASE"},
                        {"median", "MEDIAN µs"},
                        {"p99", "P99 µs"},
                        {"floor", "FLOOR µs"},
                        {"ratio", "RATIO"},
                        {"what", "THE FLOOR IS"}});
  for (const Case& which :
       {Case{"cold", true, 100ms, 10, bench::floors::spawn, "starting /bin/true"},
        Case{"warm", false, 0ms, 1000, bench::floors::shm_wake, "a futex wake-up and its answer"},
        Case{"hot", false, always_hot, 20'000, bench::floors::shm_spin,
             "a round trip through shared memory"}}) {
    table.add(measure(which, options));
  }
  program::print(fmt::format(
      "\nAn 8-byte call and its answer, beside this machine with no framework:\n\n{}\n"
      "Cold includes getting the lease. Warm finds the worker asleep, and hot finds it spinning.\n",
      table.text()));
}

}  // namespace rfaas::demo
