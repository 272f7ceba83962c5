// The time and the client's memory for each of very many calls that are pending at once.

#include <unistd.h>

#include <array>

#include "benchmarks/probe/gate.hpp"
#include "benchmarks/probe/probes.hpp"
#include "benchmarks/support/benchmarker.hpp"
#include "benchmarks/support/churn.hpp"

namespace rfaas::bench {
namespace {

struct QueuedCall {
  std::array<std::uint64_t, 2> in{};
  std::array<std::uint64_t, 1> out{};
  Future future;
};

}  // namespace

int run_queued(program::Words words) {
  Benchmarker benchmarker(
      {"bench_probe queued",
       "Queues all its calls behind a busy worker on this machine, and then takes their results."},
      {.repetitions = 1'000'000}, words);
  Workload workload = benchmarker.workload();
  workload.lease.library = probe_library();

  benchmarker.with_client([&](const Client& client) {
    const Lease lease = client.lease(workload.lease);
    const Function function = lease.function("churn");
    std::vector<QueuedCall> calls(workload.repetitions);
    Gate gate(lease);
    const std::uint64_t resident_kib = proc_figure(::getpid(), "status", "VmRSS:");

    const auto start = Clock::now();
    std::uint64_t seed = 0;
    for (QueuedCall& call : calls) {
      call.in = {++seed, 1};
      call.future = function.async(call.in, call.out, workload.call);
    }
    const auto queued = Clock::now();
    gate.open();
    for (QueuedCall& call : calls) {
      std::exchange(call.future, {}).get();
      if (call.out[0] != churn(call.in[0], 1)) throw std::runtime_error("wrong result of churn");
    }
    const auto end = Clock::now();

    const std::uint64_t grown = 1024 * (proc_figure(::getpid(), "status", "VmHWM:") - resident_kib);
    const auto per_call = [&](double total) {
      return reports::Cell(total / static_cast<double>(calls.size()), 4);
    };
    program::print(as_json({{"calls", calls.size()},
                            {"call_us", per_call(microseconds(end - start))},
                            {"submit_us", per_call(microseconds(queued - start))},
                            {"call_bytes", per_call(static_cast<double>(grown))}}));
  });
  return 0;
}

}  // namespace rfaas::bench
