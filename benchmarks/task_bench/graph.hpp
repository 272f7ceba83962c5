#pragma once

#include <cstdint>
#include <span>
#include <vector>

/// Task graphs after the method of Task Bench (Slaughter et al., SC20): a grid of steps and
/// columns, in which each task needs some outputs of the step before. Every system runs this code.
namespace rfaas::task_bench {

enum class Pattern : std::uint32_t { Independent, Stencil, Butterfly, Tree, AllToAll };

/// `count` columns, `stride` apart.
struct Columns {
  std::uint32_t first = 0;
  std::uint32_t count = 0;
  std::uint32_t stride = 1;

  [[nodiscard]] std::uint32_t operator[](std::uint32_t place) const {
    return first + place * stride;
  }
};

struct Graph {
  Pattern pattern = Pattern::Stencil;
  std::uint32_t width = 0;
  std::uint32_t steps = 0;
  std::uint32_t iterations = 0;  ///< Of the kernel, in each task.

  [[nodiscard]] std::size_t tasks() const { return std::size_t{width} * steps; }

  /// The columns of the step before whose outputs a task needs.
  [[nodiscard]] Columns inputs(std::uint32_t step, std::uint32_t column) const;

  /// After this many steps, the dependencies repeat.
  [[nodiscard]] std::uint32_t period() const;

  /// Whether no task needs this one's output.
  [[nodiscard]] bool is_sink(std::uint32_t step, std::uint32_t column) const;
};

struct Task {
  Graph graph;
  std::uint32_t step = 0;
  std::uint32_t column = 0;
};

struct Output {
  std::uint32_t step = 0;
  std::uint32_t column = 0;
  std::uint64_t value = 0;  ///< It depends on every iteration of this task and of its ancestors.

  bool operator==(const Output&) const = default;
};

/// Runs the kernel. Throws std::runtime_error unless `inputs` come from just the right tasks.
Output run_task(const Task& task, std::span<const Output> inputs);

/// What a graph's tasks must return. It takes no time in proportion to their iterations.
class ExpectedOutputs {
 public:
  explicit ExpectedOutputs(const Graph& graph);

  /// Throws std::runtime_error if that task's output is wrong.
  void check(std::uint32_t step, std::uint32_t column, const Output& output) const;

 private:
  std::size_t width_;
  std::vector<Output> outputs_;
};

}  // namespace rfaas::task_bench
