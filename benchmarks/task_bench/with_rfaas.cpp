// The graph as calls whose arguments are the Refs of earlier calls. No worker is named or bound to
// a core.

#include <rfaas/rfaas.hpp>

#include "base/os/installation.hpp"
#include "benchmarks/task_bench/systems.hpp"

namespace rfaas::task_bench {
namespace {

bench::Time run_with_rfaas(const Graph& graph, const Lease& lease) {
  const auto function = lease.function<decltype(run_task)>("run_task");
  std::vector<Ref<Output>> before;
  std::vector<Ref<Output>> now;
  std::vector<Ref<Output>> inputs;
  std::vector<Ref<Output>> sinks;

  const auto start = bench::Clock::now();
  for (std::uint32_t step = 0; step < graph.steps; ++step) {
    for (std::uint32_t column = 0; column < graph.width; ++column) {
      const Columns columns = graph.inputs(step, column);
      for (std::uint32_t at = 0; at < columns.count; ++at) inputs.push_back(before[columns[at]]);
      now.push_back(function.submit(Task{graph, step, column}, inputs));
      inputs.clear();
      if (graph.is_sink(step, column)) sinks.push_back(now.back());
    }
    before.swap(now);
    now.clear();
  }
  wait_all(sinks);
  const bench::Time time = bench::Clock::now() - start;

  // Every other output has gone into one of these.
  const ExpectedOutputs expected(graph);
  auto sink = sinks.begin();
  for (std::uint32_t step = 0; step < graph.steps; ++step) {
    for (std::uint32_t column = 0; column < graph.width; ++column) {
      if (graph.is_sink(step, column)) expected.check(step, column, (sink++)->get());
    }
  }
  return time;
}

}  // namespace

void sweep_rfaas(const Sweep& sweep, const cli::ClientFlags& flags) {
  LeaseOptions options;
  options.library = base::installation_root() / "benchmarks/libtask_bench.so";
  options.cores = sweep.workers();
  options.transport = flags.transport;
  options.process_per_worker = true;  // So that values cross the transport.
  const Lease lease = flags.connect().lease(options);
  sweep.run([&](const Graph& graph) { return run_with_rfaas(graph, lease); });
}

}  // namespace rfaas::task_bench
