// What task_bench's figures rest on: its graphs, its checks, and the METG.

#include <gmock/gmock.h>

#include <array>

#include "benchmarks/task_bench/graph.hpp"
#include "benchmarks/task_bench/metg.hpp"

namespace rfaas::task_bench {
namespace {

using Needs = std::vector<std::vector<std::uint32_t>>;

Needs needs_of(const Graph& graph, std::uint32_t step) {
  Needs needs(graph.width);
  for (std::uint32_t column = 0; column < graph.width; ++column) {
    const Columns columns = graph.inputs(step, column);
    for (std::uint32_t at = 0; at < columns.count; ++at) needs[column].push_back(columns[at]);
  }
  return needs;
}

TEST(TaskBench, EachPatternHasItsDependencies) {
  EXPECT_EQ(needs_of({Pattern::AllToAll, 2}, 0), (Needs{{}, {}}));
  EXPECT_EQ(needs_of({Pattern::AllToAll, 2}, 1), (Needs{{0, 1}, {0, 1}}));
  EXPECT_EQ(needs_of({Pattern::Independent, 2}, 1), (Needs{{}, {}}));
  EXPECT_EQ(needs_of({Pattern::Stencil, 3}, 1), (Needs{{0, 1}, {0, 1, 2}, {1, 2}}));
  EXPECT_EQ(needs_of({Pattern::Tree, 5}, 1), (Needs{{0}, {0}, {1}, {1}, {2}}));
  EXPECT_EQ(needs_of({Pattern::Butterfly, 4}, 3), (Needs{{0, 1}, {0, 1}, {2, 3}, {2, 3}}));
  EXPECT_EQ(needs_of({Pattern::Butterfly, 3}, 2), (Needs{{0, 2}, {1}, {0, 2}}));
  EXPECT_EQ(needs_of({Pattern::Butterfly, 1}, 1), (Needs{{0}}));
}

TEST(TaskBench, TheSinksAreTheTasksThatNoOtherNeeds) {
  for (const Pattern pattern : {Pattern::Independent, Pattern::Stencil, Pattern::Butterfly,
                                Pattern::Tree, Pattern::AllToAll}) {
    for (std::uint32_t width = 1; width <= 9; ++width) {
      const Graph graph{pattern, width, 2};
      std::vector<bool> needed(width);
      for (const auto& inputs : needs_of(graph, 1)) {
        for (const std::uint32_t column : inputs) needed.at(column) = true;
      }
      for (std::uint32_t column = 0; column < width; ++column) {
        EXPECT_NE(graph.is_sink(0, column), needed[column]);
        EXPECT_TRUE(graph.is_sink(1, column));
      }
    }
  }
}

TEST(TaskBench, AWrongInputAWrongValueOrASkippedIterationIsFound) {
  const Graph graph{Pattern::Stencil, 2, 2, 100};
  const ExpectedOutputs expected(graph);
  std::array inputs{run_task({graph, 0, 0}, {}), run_task({graph, 0, 1}, {})};
  expected.check(1, 0, run_task({graph, 1, 0}, inputs));

  EXPECT_THROW(run_task({graph, 1, 0}, std::span(inputs).first(1)), std::runtime_error);
  EXPECT_THROW(run_task({graph, 1, 0}, std::array{inputs[1], inputs[0]}), std::runtime_error);
  const Graph lazier{Pattern::Stencil, 2, 2, 99};
  EXPECT_THROW(expected.check(1, 0, run_task({lazier, 1, 0}, inputs)), std::runtime_error);
  ++inputs[0].value;
  EXPECT_THROW(expected.check(1, 0, run_task({graph, 1, 0}, inputs)), std::runtime_error);
}

TEST(TaskBench, TheMetgIsWhereEfficiencyFirstFallsBelowAHalf) {
  using Points = std::vector<Point>;
  EXPECT_EQ(metg_us(Points{{1, 8, 11}, {1, 4, 7}, {1, 2, 5}}), 6);  // An overhead of 3.
  EXPECT_EQ(metg_us(Points{{1, 8, 14}, {1, 4, 10}, {1, 2, 3}}), 12);
  EXPECT_EQ(metg_us(Points{{1, 8, 9}, {1, 4, 5}}), 5);
  EXPECT_EQ(metg_us(Points{{1, 8, 17}, {1, 4, 5}}), std::nullopt);
}

}  // namespace
}  // namespace rfaas::task_bench
