// How the resource manager scales: the same work at some number of nodes, and at a tenth of that.

#include "benchmarks/cluster/measurements.hpp"
#include "common/control/server.hpp"
#include "common/program/command_line.hpp"
#include "common/program/log.hpp"
#include "common/reports/table.hpp"

namespace rfaas::bench {
namespace {

int run(program::Words words) {
  const program::Arguments arguments =
      program::CommandLine("cluster_benchmarker",
                           "Measures a resource manager with simulated nodes.")
          .option("nodes", "N", "The larger cluster; the smaller has a tenth (default: 10000)")
          .option("clients", "N", "Clients that ask at once, at most N/10 (the default)")
          .flag("decisions-only", "Measure the placement code alone, with no server")
          .flag("json", "Print JSON")
          .parse(words);
  const auto nodes = arguments.integer<std::size_t>("nodes", 500, 1'000'000).value_or(10'000);
  const auto clients =
      arguments.integer<std::size_t>("clients", 1, nodes / 10).value_or(nodes / 10);
  const std::array sizes{nodes / 10, nodes};
  control::raise_descriptor_limit();
  log::set_level(log::Level::Warning);

  reports::Table table({"figure", "small", "large", "ratio"});
  const auto add = [&table](const char* name, const auto& pair, auto figure, int decimals) {
    const auto small = static_cast<double>(std::invoke(figure, pair[0]));
    const auto large = static_cast<double>(std::invoke(figure, pair[1]));
    table.add({name, {small, decimals}, {large, decimals}, {large / small, 2}});
  };
  add("nodes", sizes, std::identity(), 0);
  const auto costs = measure_decisions(sizes);
  add("decision_us", costs, &DecisionCost::decision_us, 2);
  add("lease_cycle_us", costs, &DecisionCost::cycle_us, 2);
  if (!arguments.has("decisions-only")) {
    const std::array served{measure_server(sizes[0], clients), measure_server(sizes[1], clients)};
    add("grant_round_trip_us", served, &ServedFigures::grant_us, 1);
    add("kib_per_connection", served, &ServedFigures::connection_kib, 1);
    add("kib_per_node_beyond_that", served, &ServedFigures::node_kib, 1);
    add("seconds_for_all_to_join", served, &ServedFigures::join_seconds, 2);
    add("clients_served_at_once", served, &ServedFigures::clients_served, 0);
    add("seconds_to_serve_them", served, &ServedFigures::crowd_seconds, 2);
    add("grants_per_second", served, &ServedFigures::grants_per_second, 0);
  }
  program::print(arguments.has("json") ? table.json() + '\n' : table.text());
  return 0;
}

}  // namespace
}  // namespace rfaas::bench

int main(int argc, char** argv) {
  return rfaas::program::run_main("cluster_benchmarker", argc, argv, rfaas::bench::run);
}
