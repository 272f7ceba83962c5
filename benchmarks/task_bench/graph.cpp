#include "benchmarks/task_bench/graph.hpp"

#include <algorithm>
#include <bit>
#include <stdexcept>
#include <string>

#include "benchmarks/support/churn.hpp"

namespace rfaas::task_bench {
namespace {

[[noreturn]] void throw_wrong(const char* what, std::uint32_t step, std::uint32_t column) {
  throw std::runtime_error(std::string("wrong ") + what + " of the task in step " +
                           std::to_string(step) + ", column " + std::to_string(column));
}

/// Checks the inputs, and mixes them into the value that the kernel starts from.
std::uint64_t seed_of(const Task& task, std::span<const Output> inputs) {
  const Columns columns = task.graph.inputs(task.step, task.column);
  if (inputs.size() != columns.count) throw_wrong("inputs", task.step, task.column);
  std::uint64_t seed = (std::uint64_t{task.step} << 32U) + task.column;
  for (std::uint32_t place = 0; place < columns.count; ++place) {
    const Output& input = inputs[place];
    if (input.step + 1 != task.step || input.column != columns[place]) {
      throw_wrong("inputs", task.step, task.column);
    }
    seed = std::rotl(seed, 23) * 0x9E37'79B9'7F4A'7C15U + input.value;
  }
  return seed;
}

}  // namespace

Columns Graph::inputs(std::uint32_t step, std::uint32_t column) const {
  if (step == 0) return {};
  switch (pattern) {
    case Pattern::Independent:
      break;
    case Pattern::Stencil: {
      const std::uint32_t first = std::max(column, 1U) - 1;
      return {first, std::min(column + 2, width) - first};
    }
    case Pattern::Butterfly: {
      const std::uint32_t distance = 1U << ((step - 1) % period());
      const std::uint32_t partner = column ^ distance;
      if (partner >= width) return {column, 1};
      return {std::min(column, partner), 2, distance};
    }
    case Pattern::Tree:
      return {column / 2, 1};
    case Pattern::AllToAll:
      return {0, width};
  }
  return {};
}

std::uint32_t Graph::period() const {
  if (pattern != Pattern::Butterfly) return 1;
  return std::max<std::uint32_t>(32U - static_cast<unsigned>(std::countl_zero(width - 1)), 1);
}

bool Graph::is_sink(std::uint32_t step, std::uint32_t column) const {
  return step + 1 == steps || pattern == Pattern::Independent ||
         (pattern == Pattern::Tree && 2 * column >= width);
}

Output run_task(const Task& task, std::span<const Output> inputs) {
  return {task.step, task.column, bench::churn(seed_of(task, inputs), task.graph.iterations)};
}

ExpectedOutputs::ExpectedOutputs(const Graph& graph) : width_(graph.width) {
  // The kernel is a linear function of its seed, so two runs of it give all the others.
  const std::uint64_t offset = bench::churn(0, graph.iterations);
  const std::uint64_t factor = bench::churn(1, graph.iterations) - offset;
  outputs_.reserve(graph.tasks());
  std::vector<Output> inputs;
  for (std::uint32_t step = 0; step < graph.steps; ++step) {
    for (std::uint32_t column = 0; column < graph.width; ++column) {
      const Columns columns = graph.inputs(step, column);
      inputs.clear();
      for (std::uint32_t place = 0; place < columns.count; ++place) {
        inputs.push_back(outputs_[(step - 1) * width_ + columns[place]]);
      }
      outputs_.push_back({step, column, factor * seed_of({graph, step, column}, inputs) + offset});
    }
  }
}

void ExpectedOutputs::check(std::uint32_t step, std::uint32_t column, const Output& output) const {
  if (output != outputs_[step * width_ + column]) throw_wrong("result", step, column);
}

}  // namespace rfaas::task_bench
