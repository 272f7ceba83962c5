#include <fmt/core.h>

#include "cli/manager_query.hpp"
#include "cli/subcommands.hpp"
#include "common/reports/cluster_reports.hpp"

namespace rfaas::cli {
namespace {

std::string summary(std::span<const wire::NodeRow> nodes) {
  std::size_t up = 0;
  std::uint64_t cores = 0;
  std::uint64_t free_cores = 0;
  for (const wire::NodeRow& node : nodes) {
    if (node.state != wire::NodeState::Up) continue;
    ++up;
    cores += node.cores;
    free_cores += node.free_cores;
  }
  return fmt::format("Nodes up: {} of {}. Cores free: {} of {}.\n", up, nodes.size(), free_cores,
                     cores);
}

}  // namespace

int status(program::Words words) {
  program::CommandLine command_line("rfaas status", "Shows a cluster's nodes and running leases.");
  const program::Arguments arguments =
      add_query_flags(command_line)
          .option("only", "LIST", "nodes or leases (CSV has one list, by default the nodes)")
          .parse(words);
  const std::string only =
      arguments.choice("only", {"nodes", "leases"}).value_or(arguments.has("csv") ? "nodes" : "");
  ManagerQuery query(arguments);

  std::vector<std::pair<std::string_view, reports::Table>> lists;
  std::string text;
  if (only != "leases") {
    const auto nodes = query.list(wire::ListNodes{});
    text = summary(nodes);
    lists.emplace_back("nodes", reports::node_table(nodes));
  }
  if (only != "nodes")
    lists.emplace_back("leases", reports::lease_table(query.list(wire::ListLeases{})));

  std::string json;
  for (const auto& [name, table] : lists) {
    text += (text.empty() ? "" : "\n") +
            (table.size() > 0 ? table.text() : fmt::format("No {}.\n", name));
    json += fmt::format("{}\"{}\": {}", json.empty() ? "{" : ", ", name, table.json());
  }
  if (arguments.has("csv")) text = lists.front().second.csv();
  program::print(arguments.has("json") ? json + "}\n" : text);
  return 0;
}

}  // namespace rfaas::cli
