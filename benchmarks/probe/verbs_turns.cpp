// Calls and the verbs floor in alternating rounds of one process. Under emulation a process takes
// so long to start that rounds of separate ones would be few, and far apart.

#include <fmt/core.h>

#include <thread>

#include "benchmarks/probe/probes.hpp"
#include "benchmarks/support/benchmarker.hpp"
#include "benchmarks/support/cores.hpp"

namespace rfaas::bench {

int run_verbs_turns(program::Words words) {
  Benchmarker benchmarker(
      program::CommandLine("bench_probe verbs-turns", "Times calls and the verbs floor in turn.")
          .option("server", "HOST:PORT", "The floor's, which may share its core with the worker")
          .option("rounds", "N", "Turns of each (default: 9)"),
      {.repetitions = 1000}, words);
  const Workload& workload = benchmarker.workload();
  if (workload.lease.hot_timeout <= Time::zero() || workload.size < sizeof(std::uint64_t)) {
    throw program::UsageError("it takes a --hot-timeout above 0, and a --size of at least 8");
  }
  const auto rounds = benchmarker.arguments().integer<unsigned>("rounds", 1).value_or(9);
  PingPong floor;
  floor.size = workload.size;
  floor.repetitions = workload.repetitions;
  floor.server = benchmarker.arguments().address("server");
  const auto time_bound_floor = [&floor, core = allowed_cores().back()] {
    const CoreBinding bound({core});
    return time_verbs_floor(floor);
  };

  benchmarker.with_client([&](const Client& client) {
    const Lease lease = client.lease(workload.lease);
    for (unsigned round = 1; round <= rounds; ++round) {
      const auto print = [&](const char* who, const Times& times, Fields fields) {
        add_figures(fields, times);
        program::print(fmt::format("{} {} {}", round, who, as_json(fields)));
      };
      std::this_thread::sleep_for(workload.lease.hot_timeout * 5 /
                                  4);  // The worker stops spinning.
      print("floor", time_bound_floor(), {});
      const Measurement calls = measure_calls(lease, workload);
      print("rfaas", calls.times, {{"sleeps_per_call", {calls.sleeps_per_call.value_or(0), 3}}});
    }
  });
  return 0;
}

}  // namespace rfaas::bench
