#include "benchmarks/support/benchmarker.hpp"

namespace rfaas::bench {
namespace {

constexpr const char* name = "parallel_invocations";

int run(program::Words words) {
  Benchmarker benchmarker({name, "Times rounds of one call on each worker of a lease."},
                          {.repetitions = 10'000, .cores = 2}, words);
  Measurement measurement;
  benchmarker.with_client([&](const Client& client) {
    measurement = measure_parallel_calls(client, benchmarker.workload());
  });
  benchmarker.report(measurement, {});
  benchmarker.write_stats(measurement);
  return 0;
}

}  // namespace
}  // namespace rfaas::bench

int main(int argc, char** argv) {
  return rfaas::program::run_main(rfaas::bench::name, argc, argv, rfaas::bench::run);
}
