// The graph in MPI. Each rank has a block of columns, and there is no barrier between steps.

#include <mpi.h>

#include <set>

#include "benchmarks/support/cores.hpp"
#include "benchmarks/task_bench/sweep.hpp"

namespace rfaas::task_bench {
namespace {

/// A column's output, and the rank that it comes from or goes to.
using Transfer = std::pair<std::uint32_t, int>;

/// What a rank exchanges before a step. An output goes to each rank at most once.
struct StepTransfers {
  std::vector<Transfer> receives;
  std::vector<Transfer> sends;
};

class Rank {
 public:
  Rank() {
    MPI_Comm_rank(MPI_COMM_WORLD, &rank_);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks_);
  }

  [[nodiscard]] unsigned number() const { return static_cast<unsigned>(rank_); }

  /// Returns the time of the slowest rank.
  bench::Time run(const Graph& graph) {
    std::vector<std::uint32_t> own;
    for (std::uint32_t column = 0; column < graph.width; ++column) {
      if (owner(graph, column) == rank_) own.push_back(column);
    }
    std::vector<StepTransfers> exchanges;
    for (std::uint32_t step = 1; step <= graph.period(); ++step) {
      exchanges.push_back(plan(graph, step));
    }
    std::vector<Output> before(graph.width);
    std::vector<Output> inputs(graph.width);
    std::vector<Output> outputs(own.size() * graph.steps);

    MPI_Barrier(MPI_COMM_WORLD);
    const auto start = bench::Clock::now();
    for (std::uint32_t step = 0; step < graph.steps; ++step) {
      if (step != 0) exchange(exchanges[(step - 1) % exchanges.size()], before);
      const std::span now = std::span(outputs).subspan(step * own.size(), own.size());
      for (std::size_t place = 0; place < own.size(); ++place) {
        const Columns columns = graph.inputs(step, own[place]);
        for (std::uint32_t at = 0; at < columns.count; ++at) inputs[at] = before[columns[at]];
        now[place] = run_task({graph, step, own[place]}, std::span(inputs).first(columns.count));
      }
      for (std::size_t place = 0; place < own.size(); ++place) before[own[place]] = now[place];
    }
    std::int64_t nanoseconds = bench::Time(bench::Clock::now() - start).count();
    MPI_Allreduce(MPI_IN_PLACE, &nanoseconds, 1, MPI_INT64_T, MPI_MAX, MPI_COMM_WORLD);

    const ExpectedOutputs expected(graph);
    auto output = outputs.begin();
    for (std::uint32_t step = 0; step < graph.steps; ++step) {
      for (const std::uint32_t column : own) expected.check(step, column, *output++);
    }
    MPI_Barrier(MPI_COMM_WORLD);  // No time is reported until every rank's results are right.
    return bench::Time(nanoseconds);
  }

 private:
  [[nodiscard]] int owner(const Graph& graph, std::uint32_t column) const {
    return static_cast<int>(column * static_cast<std::uint32_t>(ranks_) / graph.width);
  }

  [[nodiscard]] StepTransfers plan(const Graph& graph, std::uint32_t step) const {
    std::set<Transfer> receives;
    std::set<Transfer> sends;
    for (std::uint32_t column = 0; column < graph.width; ++column) {
      const Columns columns = graph.inputs(step, column);
      for (std::uint32_t at = 0; at < columns.count; ++at) {
        const int from = owner(graph, columns[at]);
        const int to = owner(graph, column);
        if (from != to && to == rank_) receives.emplace(columns[at], from);
        if (from != to && from == rank_) sends.emplace(columns[at], to);
      }
    }
    return {{receives.begin(), receives.end()}, {sends.begin(), sends.end()}};
  }

  void exchange(const StepTransfers& planned, std::vector<Output>& row) {
    requests_.clear();
    for (const auto& [column, peer] : planned.receives) {
      MPI_Irecv(&row[column], sizeof(Output), MPI_BYTE, peer, static_cast<int>(column),
                MPI_COMM_WORLD, &requests_.emplace_back());
    }
    for (const auto& [column, peer] : planned.sends) {
      MPI_Isend(&row[column], sizeof(Output), MPI_BYTE, peer, static_cast<int>(column),
                MPI_COMM_WORLD, &requests_.emplace_back());
    }
    if (requests_.empty()) return;
    MPI_Waitall(static_cast<int>(requests_.size()), requests_.data(), MPI_STATUSES_IGNORE);
  }

  int rank_ = 0;
  int ranks_ = 0;
  std::vector<MPI_Request> requests_;
};

/// Returns the first rank's graph on every rank. One with no steps ends the sweep.
Graph broadcast(Graph graph) {
  MPI_Bcast(&graph, sizeof graph, MPI_BYTE, 0, MPI_COMM_WORLD);
  return graph;
}

/// A rank that throws exits without MPI_Finalize, and mpirun then ends the others.
int run_rank(program::Words words) {
  MPI_Init(nullptr, nullptr);
  Rank rank;
  const std::vector<unsigned> cores = bench::allowed_cores();
  const program::Arguments arguments = Sweep::parse(words);
  const std::size_t core = rank.number() * cores.size() / workers_of(arguments);
  const std::optional<Sweep> sweep =
      rank.number() == 0 ? std::optional<Sweep>(arguments) : std::nullopt;
  const bench::CoreBinding bound({cores.at(core)});
  if (sweep) {
    sweep->run([&](const Graph& graph) { return rank.run(broadcast(graph)); });
    broadcast({});
  } else {
    for (Graph graph = broadcast({}); graph.steps != 0; graph = broadcast({})) rank.run(graph);
  }
  MPI_Finalize();
  return 0;
}

}  // namespace
}  // namespace rfaas::task_bench

int main(int argc, char** argv) {
  return rfaas::program::run_main("task_bench", argc, argv, rfaas::task_bench::run_rank);
}
