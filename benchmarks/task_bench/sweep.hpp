#pragma once

#include <functional>

#include "benchmarks/support/times.hpp"
#include "benchmarks/task_bench/graph.hpp"
#include "benchmarks/task_bench/metg.hpp"
#include "common/program/command_line.hpp"

namespace rfaas::task_bench {

/// Runs a graph on one system and returns the wall time. It then checks the results, and throws if
/// one is wrong.
using Runner = std::function<bench::Time(const Graph&)>;

/// Runs one pattern with ever shorter tasks.
class Sweep {
 public:
  /// The flags of task_bench, which its MPI ranks get too.
  static program::Arguments parse(program::Words words);

  /// Measures the kernel's peak rate, so make it before the system starts.
  explicit Sweep(const program::Arguments& arguments);

  [[nodiscard]] unsigned workers() const { return workers_; }

  /// Prints a line for each length and then the METG, or one JSON object.
  void run(const Runner& runner) const;

 private:
  [[nodiscard]] Graph graph_for(double task_us) const;
  [[nodiscard]] Point point_of(const Graph& graph, const bench::Times& times) const;
  [[nodiscard]] std::vector<Point> measure(const Runner& runner) const;

  Pattern pattern_;
  unsigned workers_;
  unsigned cores_;
  std::uint32_t width_;
  std::optional<std::uint32_t> steps_;
  unsigned repetitions_;
  double longest_us_;
  double shortest_us_;
  bool json_;
  double iterations_per_us_;
};

/// --workers, or else one for each core that this process may use.
unsigned workers_of(const program::Arguments& arguments);

}  // namespace rfaas::task_bench
