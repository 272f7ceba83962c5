#include "examples/demo/latency.hpp"

#include <fmt/core.h>

#include "benchmarks/support/cores.hpp"
#include "benchmarks/support/floors.hpp"
#include "benchmarks/support/measure.hpp"
#include "common/program/table.hpp"

namespace rfaas::demo {
namespace {

using namespace std::chrono_literals;
using bench::Time;
using bench::Times;

/// A call and its floor take turns, so that both meet the same moods of the machine.
constexpr int turns = 5;
constexpr Time floor_budget = 200ms;

struct Case {
  const char* name;
  bool cold;
  std::chrono::milliseconds hot_timeout;
  std::size_t repetitions;  ///< In each turn.
  Time (*floor)(std::size_t, Time);
  const char* floor_name;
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

std::vector<program::Cell> measure(const Case& which, LeaseOptions options) {
  const bool two_cores = bench::allowed_cores().size() >= 2;
  const bool has_floor = two_cores || which.cold;
  options.pin_threads = two_cores && !which.cold;
  Times calls;
  Times floors;
  for (int turn = 0; turn < turns; ++turn) {
    const Times more = time_calls(which, options);
    calls.insert(calls.end(), more.begin(), more.end());
    if (has_floor) floors.push_back(which.floor(which.repetitions, floor_budget));
  }

  const bench::Distribution times(std::move(calls));
  const double median = bench::microseconds(times.median());
  const program::Cell p99(bench::microseconds(times.quantile(990)), 2);
  if (!has_floor) return {which.name, {median, 2}, p99, {}, {}, "takes two cores to measure"};
  const double floor = bench::microseconds(bench::Distribution(std::move(floors)).median());
  return {which.name, {median, 2}, p99, {floor, 2}, {median / floor, 2}, which.floor_name};
}

}  // namespace

void show_latency(const LeaseOptions& options) {
  program::Table table({{"case", "CASE"},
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
