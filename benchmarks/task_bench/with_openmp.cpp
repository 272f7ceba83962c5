// The graph as OpenMP tasks, which one thread creates with their dependencies.

#include <atomic>

#include "benchmarks/support/cores.hpp"
#include "benchmarks/task_bench/systems.hpp"

namespace rfaas::task_bench {
namespace {

/// An output on a cache line of its own, so that threads share none by accident.
struct alignas(64) PaddedOutput {
  Output output;
};

/// No exception may leave an OpenMP task. One that fails leaves an output that is no task's.
Output run_on_slots(const Task& task, const PaddedOutput* before) noexcept {
  try {
    thread_local std::vector<Output> inputs;
    const Columns columns = task.graph.inputs(task.step, task.column);
    inputs.resize(columns.count);
    for (std::uint32_t at = 0; at < columns.count; ++at) inputs[at] = before[columns[at]].output;
    return run_task(task, inputs);
  } catch (const std::exception&) {
    return {.step = task.graph.steps};
  }
}

void create_tasks(const Graph& graph, PaddedOutput* slots) {
  const PaddedOutput* before = nullptr;
  for (std::uint32_t step = 0; step < graph.steps; ++step) {
    PaddedOutput* now = slots + std::size_t{step} * graph.width;
    for (std::uint32_t column = 0; column < graph.width; ++column) {
      const Task task{graph, step, column};
      [[maybe_unused]] const Columns needs = graph.inputs(step, column);
      // clang-format off
#pragma omp task firstprivate(task, before, now) depend(out : now[column]) \
    depend(iterator(std::uint32_t at = 0 : needs.count), in : before[needs[at]])
      // clang-format on
      now[task.column].output = run_on_slots(task, before);
    }
    before = now;
  }
}

bench::Time run_with_openmp(const Graph& graph, unsigned threads) {
  const std::vector<unsigned> cores = bench::allowed_cores();
  std::vector<PaddedOutput> slots(graph.tasks());
  std::atomic<std::size_t> arrivals = 0;
  bench::Time time{};
#pragma omp parallel num_threads(threads)
  {
    const bench::CoreBinding bound({cores[arrivals++ % cores.size()]});
#pragma omp barrier
#pragma omp single
    {
      const auto start = bench::Clock::now();
      create_tasks(graph, slots.data());
#pragma omp taskwait
      time = bench::Clock::now() - start;
    }
  }
  const ExpectedOutputs expected(graph);
  auto slot = slots.begin();
  for (std::uint32_t step = 0; step < graph.steps; ++step) {
    for (std::uint32_t column = 0; column < graph.width; ++column, ++slot) {
      expected.check(step, column, slot->output);
    }
  }
  return time;
}

}  // namespace

void sweep_openmp(const Sweep& sweep) {
  sweep.run([&](const Graph& graph) { return run_with_openmp(graph, sweep.workers()); });
}

}  // namespace rfaas::task_bench
