// A new lease's first calls, beside as many later ones.

#include "benchmarks/probe/probes.hpp"
#include "benchmarks/support/benchmarker.hpp"

namespace rfaas::bench {

int run_first_calls(program::Words words) {
  Benchmarker benchmarker(
      program::CommandLine("bench_probe first-calls",
                           "Times a lease's first batch of blocking calls, and later batches.")
          .option("batches", "N", "How many later ones, of which the median counts (default: 500)"),
      {.repetitions = 1000}, words);
  const Workload& workload = benchmarker.workload();
  Times later(benchmarker.arguments().integer<std::size_t>("batches", 1, 1'000'000).value_or(500));

  benchmarker.with_client([&](const Client& client) {
    CheckedPayload payload(client.pool(), workload.shape());
    const Lease lease = client.lease(workload.lease);
    const Function function = lease.function(workload.function);
    std::uint64_t number = 0;
    const auto time_batch = [&]() -> Time {
      const auto start = Clock::now();
      for (std::size_t call = 0; call < workload.repetitions; ++call) {
        payload.stamp(++number);
        payload.check_stamp(function.execute(payload.input(), payload.output(), workload.call));
      }
      return Clock::now() - start;
    };
    const Time first = time_batch();
    std::ranges::generate(later, time_batch);
    program::print(as_json({{"first_us", {microseconds(first), 3}},
                            {"later_us", {microseconds(Distribution(later).median()), 3}}}));
  });
  return 0;
}

}  // namespace rfaas::bench
