// A typed call of 8 bytes each way beside an untyped one, in alternating batches on one lease.

#include <array>

#include "benchmarks/probe/functions.hpp"
#include "benchmarks/probe/probes.hpp"
#include "benchmarks/support/benchmarker.hpp"

namespace rfaas::bench {

int run_typed_call(program::Words words) {
  Benchmarker benchmarker(
      program::CommandLine("bench_probe typed-call",
                           "Times batches of blocking typed calls, and of untyped ones.")
          .option("batches", "N", "How many of each, of which the median counts (default: 50)"),
      {.repetitions = 1000}, words);
  Workload workload = benchmarker.workload();
  workload.lease.library = probe_library();
  const auto batches = benchmarker.arguments().integer<unsigned>("batches", 1).value_or(50);

  benchmarker.with_client([&](const Client& client) {
    const Lease lease = client.lease(workload.lease);
    const auto typed = lease.function<decltype(next)>("next");
    const Function untyped = lease.function("next_in_place");
    const auto call_untyped = [&](std::uint64_t number) {
      const std::array in{number};
      std::array<std::uint64_t, 1> out{};
      untyped.execute(in, out);
      return out[0];
    };
    const auto time_batch = [&](const auto& call) -> Time {
      std::uint64_t number = 0;
      const auto start = Clock::now();
      for (std::size_t left = workload.repetitions; left > 0; --left) number = call(number);
      const auto end = Clock::now();
      if (number != workload.repetitions) throw std::runtime_error("wrong result of next");
      return end - start;
    };
    Times typed_times;
    Times untyped_times;
    for (unsigned batch = 0; batch < batches; ++batch) {
      typed_times.push_back(time_batch(typed));
      untyped_times.push_back(time_batch(call_untyped));
    }
    const auto per_call = [&](const Times& times) {
      const double batch_us = microseconds(Distribution(times).median());
      return reports::Cell(batch_us / static_cast<double>(workload.repetitions), 4);
    };
    program::print(
        as_json({{"typed_us", per_call(typed_times)}, {"untyped_us", per_call(untyped_times)}}));
  });
  return 0;
}

}  // namespace rfaas::bench
