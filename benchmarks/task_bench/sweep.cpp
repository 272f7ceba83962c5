#include "benchmarks/task_bench/sweep.hpp"

#include <fmt/core.h>

#include <cmath>

#include "benchmarks/support/churn.hpp"
#include "benchmarks/support/cores.hpp"
#include "cli/client_flags.hpp"

namespace rfaas::task_bench {
namespace {

constexpr unsigned most_workers = 4096;
constexpr unsigned longest_task_us = 500'000;

/// A sweep ends after two lengths in a row below this, which is well past the METG.
constexpr double least_efficiency = 0.25;

Pattern pattern_of(const program::Arguments& arguments) {
  const std::vector<std::string> names{"independent", "stencil", "butterfly", "tree", "all-to-all"};
  const std::string name = arguments.choice("pattern", names).value_or("stencil");
  return static_cast<Pattern>(std::ranges::find(names, name) - names.begin());
}

/// The best that one core does with the kernel alone. No system is judged against its own best.
double peak_iterations_per_us() {
  constexpr std::uint64_t iterations = 200'000;
  const auto kernel = [] { bench::churn(0, iterations); };
  const auto times = bench::time_steps(100, std::chrono::seconds(1), bench::Time::zero(), kernel);
  return iterations / bench::microseconds(std::ranges::min(times));
}

void print_json(std::span<const Point> points) {
  std::string list;
  for (const Point& point : points) {
    list += fmt::format(R"({}{{"steps": {}, "task_us": {:.4f}, "granularity_us": {:.4f}}})",
                        list.empty() ? "" : ", ", point.steps, point.task_us, point.granularity_us);
  }
  const std::optional<double> metg = metg_us(points);
  program::print(fmt::format("{{\"metg_us\": {}, \"points\": [{}]}}\n",
                             metg ? fmt::format("{:.4f}", *metg) : "null", list));
}

}  // namespace

unsigned workers_of(const program::Arguments& arguments) {
  return arguments.integer<unsigned>("workers", 1, most_workers)
      .value_or(static_cast<unsigned>(bench::allowed_cores().size()));
}

program::Arguments Sweep::parse(program::Words words) {
  program::CommandLine command_line(
      "task_bench",
      "Runs a task graph with ever shorter tasks, and finds the granularity at which half of the "
      "cores' time goes to them (METG).");
  command_line.option("system", "NAME", "rfaas (the default), mpi or openmp")
      .option("pattern", "NAME", "independent, stencil (the default), butterfly, tree, all-to-all")
      .option("workers", "N", "Workers, ranks or threads (default: one for each core here)")
      .option("cores", "N", "The cores that they share, if those are fewer")
      .option("width", "N", "Tasks in each step (default: one for each worker)")
      .option("steps", "N", "Steps (default: 1000, or as few as 20 to keep to 40 ms of work)")
      .option("repetitions", "N", "Runs of each graph, of which the median counts (default: 5)")
      .option("longest", "MICROSECONDS", "The first task length, which is halved (default: 512)")
      .option("shortest", "MICROSECONDS", "The last one (default: well past the METG)")
      .flag("json", "Print one JSON object");
  return cli::add_client_flags(command_line).parse(words);
}

Sweep::Sweep(const program::Arguments& arguments)
    : pattern_(pattern_of(arguments)),
      workers_(workers_of(arguments)),
      cores_(arguments.integer<unsigned>("cores", 1, workers_).value_or(workers_)),
      width_(arguments.integer<std::uint32_t>("width", 1, most_workers).value_or(workers_)),
      steps_(arguments.integer<std::uint32_t>("steps", 1, 10'000'000)),
      repetitions_(arguments.integer<unsigned>("repetitions", 1, 100'000).value_or(5)),
      longest_us_(arguments.integer<unsigned>("longest", 1, longest_task_us).value_or(512)),
      shortest_us_(arguments.integer<unsigned>("shortest", 1, static_cast<unsigned>(longest_us_))
                       .value_or(0)),
      json_(arguments.has("json")),
      iterations_per_us_(peak_iterations_per_us()) {}

Graph Sweep::graph_for(double task_us) const {
  const double step_us = task_us * width_ / cores_;
  const auto steps = static_cast<std::uint32_t>(std::clamp(40'000 / step_us, 20.0, 1000.0));
  const auto iterations = static_cast<std::uint32_t>(std::ceil(task_us * iterations_per_us_));
  return {pattern_, width_, steps_.value_or(steps), iterations};
}

Point Sweep::point_of(const Graph& graph, const bench::Times& times) const {
  const double wall_us = bench::microseconds(bench::Distribution(times).median());
  return {graph.steps, graph.iterations / iterations_per_us_,
          wall_us * cores_ / static_cast<double>(graph.tasks())};
}

/// The lengths take turns, so that a disturbance of the machine spoils one run of each, and not all
/// the runs of one.
std::vector<Point> Sweep::measure(const Runner& runner) const {
  runner(graph_for(longest_us_));  // Untimed: connections are made, and memory is first used.
  std::vector<std::pair<Graph, bench::Times>> lengths;
  for (int halvings = 0, poor = 0; poor < 2; ++halvings) {
    const double task_us = std::ldexp(longest_us_, -halvings);
    if (task_us < shortest_us_) break;
    const Graph graph = graph_for(task_us);
    const bench::Times& times = lengths.emplace_back(graph, bench::Times{runner(graph)}).second;
    poor = point_of(graph, times).efficiency() < least_efficiency ? poor + 1 : 0;
    if (graph.iterations == 1) break;
  }
  for (unsigned turn = 1; turn < repetitions_; ++turn) {
    for (auto& [graph, times] : lengths) times.push_back(runner(graph));
  }
  std::vector<Point> points;
  for (const auto& [graph, times] : lengths) points.push_back(point_of(graph, times));
  return points;
}

void Sweep::run(const Runner& runner) const {
  const std::vector<Point> points = measure(runner);
  if (json_) {
    print_json(points);
    return;
  }
  program::print("   task µs   steps   granularity µs   overhead µs   efficiency\n");
  for (const Point& point : points) {
    program::print(fmt::format("{:10.3f} {:7} {:16.3f} {:13.3f} {:12.2f}\n", point.task_us,
                               point.steps, point.granularity_us,
                               point.granularity_us - point.task_us, point.efficiency()));
  }
  if (const std::optional<double> metg = metg_us(points)) {
    program::print(fmt::format("METG(50%): {:.3f} µs\n", *metg));
  } else {
    program::print("METG(50%): not reached; raise --longest\n");
  }
}

}  // namespace rfaas::task_bench
