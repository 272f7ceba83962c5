#include <fmt/core.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <sstream>

#include "cli/manager_query.hpp"
#include "cli/subcommands.hpp"
#include "common/reports/cluster_reports.hpp"

namespace rfaas::cli {
namespace {

using namespace std::chrono_literals;

/// How long the nodes get to answer the resource manager's call for fresh figures.
constexpr auto time_to_report = 200ms;

template <class Row>
std::vector<Row> busiest_first(std::vector<Row> rows) {
  std::ranges::stable_sort(rows, std::greater<>(),
                           [](const Row& row) { return row.activity.busy_millicores; });
  return rows;
}

/// Its first lines, each cut to the terminal's width, and how many were left out.
std::string fitted(const std::string& table, std::size_t height, std::size_t width) {
  const auto total = static_cast<std::size_t>(std::ranges::count(table, '\n'));
  std::istringstream lines(table);
  std::string text;
  std::string line;
  for (std::size_t count = 1; count <= height && std::getline(lines, line); ++count) {
    if (count == height && total > height) line = fmt::format("and {} more", total - height + 1);
    text += fmt::format("{:.{}}\033[K\n", line, width - 1);
  }
  return text;
}

/// Draws over the last picture, which does not flicker as clearing the screen would.
void draw(const std::string& nodes, const std::string& leases) {
  winsize size{};
  if (::ioctl(STDOUT_FILENO, TIOCGWINSZ, &size) != 0 || size.ws_row < 8 || size.ws_col < 2) {
    size = {24, 120, 0, 0};
  }
  const std::string upper = fitted(nodes, (size.ws_row - 2U) / 2, size.ws_col);
  const auto used = static_cast<std::size_t>(std::ranges::count(upper, '\n'));
  program::print("\033[H" + upper + "\033[K\n" +
                 fitted(leases, size.ws_row - 2U - used, size.ws_col) + "\033[J");
}

}  // namespace

int top(program::Words words) {
  program::CommandLine command_line("rfaas top",
                                    "Shows what a cluster's nodes and leases are doing.");
  const program::Arguments arguments =
      add_manager_flags(command_line)
          .option("interval", "SECONDS", "Time between updates (1)")
          .option("count", "N", "Stop after so many (never on a terminal, and otherwise after 1)")
          .flag("json", "Print each update as JSON")
          .parse(words);
  const bool live = ::isatty(STDOUT_FILENO) != 0 && !arguments.has("json");
  const auto interval = arguments.seconds("interval", 500ms).value_or(1s);
  const auto count = arguments.integer<std::int64_t>("count", 1).value_or(live ? INT64_MAX : 1);

  ManagerQuery query(arguments);
  const auto refresh = [&] {
    query.ask(wire::ListLeases{.watching = true});
    query.pause(time_to_report);
  };
  refresh();  // A rate is measured between two reports.
  for (std::int64_t shown = 0; shown < count; ++shown) {
    query.pause((shown == 0 ? 500ms : interval) - time_to_report);
    refresh();
    const auto nodes = reports::node_activity_table(busiest_first(query.list(wire::ListNodes{})));
    const auto leases =
        reports::lease_activity_table(busiest_first(query.list(wire::ListLeases{})));
    if (arguments.has("json")) {
      program::print(
          fmt::format("{{\"nodes\": {}, \"leases\": {}}}\n", nodes.json(), leases.json()));
    } else if (live) {
      draw(nodes.text(), leases.text());
    } else {
      program::print((shown > 0 ? "\n" : "") + nodes.text() + "\n" + leases.text());
    }
  }
  return 0;
}

}  // namespace rfaas::cli
