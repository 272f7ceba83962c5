// The memory of an executor that has served calls and is now idle.

#include <fstream>
#include <limits>

#include "benchmarks/probe/probes.hpp"
#include "benchmarks/support/benchmarker.hpp"

namespace rfaas::bench {

std::uint64_t proc_figure(std::int64_t thread, const std::string& name, std::string_view label) {
  const std::string path = "/proc/" + std::to_string(thread) + '/' + name;
  std::ifstream file(path);
  for (std::string word; file >> word;) {
    std::uint64_t figure = 0;
    if (word == label && file >> figure) return figure;
    file.ignore(std::numeric_limits<std::streamsize>::max(), '\n');
  }
  throw std::runtime_error("cannot read " + std::string(label) + " from " + path);
}

int run_footprint(program::Words words) {
  Benchmarker benchmarker(
      {"bench_probe footprint",
       "Makes some calls to a worker on this machine, and gives its executor's memory."},
      {.repetitions = 100}, words);
  const Workload& workload = benchmarker.workload();
  benchmarker.with_client([&](const Client& client) {
    const Lease lease = client.lease(workload.lease);
    const Function function = lease.function(workload.function);
    CheckedPayload payload(client.pool(), workload.shape());
    for (std::size_t call = 0; call < workload.repetitions; ++call) {
      payload.stamp(call);
      payload.check_all(function.execute(payload.input(), payload.output(), workload.call));
    }
    const std::int64_t worker = worker_info(lease).thread;
    const auto mapped = [&](const char* kind) { return proc_figure(worker, "smaps_rollup", kind); };
    const auto status = [&](const char* kind) { return proc_figure(worker, "status", kind); };
    program::print(as_json({{"private_kib", mapped("Private_Clean:") + mapped("Private_Dirty:")},
                            {"pinned_kib", status("VmPin:") + status("VmLck:")}}));
  });
  return 0;
}

}  // namespace rfaas::bench
