#include "benchmarks/support/benchmarker.hpp"

namespace rfaas::bench {
namespace {

constexpr const char* name = "warm_benchmarker";

int run(program::Words words) {
  Benchmarker benchmarker(
      program::CommandLine(name, "Times calls to a worker that is already running.")
          .option("in-flight", "N", "Calls to keep pending at once (default: 1)"),
      {.repetitions = 10'000}, words);
  const auto in_flight =
      benchmarker.arguments().integer<std::size_t>("in-flight", 1, 1'000'000).value_or(1);

  Measurement measurement;
  benchmarker.with_client([&](const Client& client) {
    measurement = in_flight == 1
                      ? measure_calls(client, benchmarker.workload())
                      : measure_pipelined_calls(client, benchmarker.workload(), in_flight);
  });
  benchmarker.report(measurement, {{"in_flight", in_flight}});
  benchmarker.write_stats(measurement);
  return 0;
}

}  // namespace
}  // namespace rfaas::bench

int main(int argc, char** argv) {
  return rfaas::program::run_main(rfaas::bench::name, argc, argv, rfaas::bench::run);
}
