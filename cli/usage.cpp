#include <fmt/core.h>

#include "cli/manager_query.hpp"
#include "cli/subcommands.hpp"
#include "common/reports/cluster_reports.hpp"

namespace rfaas::cli {
namespace {

std::optional<wire::Timestamp> time_flag(const program::Arguments& arguments,
                                         std::string_view name) {
  const auto text = arguments.text(name);
  try {
    return text ? std::optional(reports::parse_time(*text)) : std::nullopt;
  } catch (const Error& error) {
    throw program::UsageError(fmt::format("--{}: {}", name, error.what()));
  }
}

}  // namespace

int usage(program::Words words) {
  program::CommandLine command_line("rfaas usage", "Shows what the leases that have ended used.");
  const program::Arguments arguments =
      add_query_flags(command_line)
          .option("by", "UNIT", "A row for each lease (the default) or tenant")
          .option("tenant", "NAME", "Only this tenant's leases")
          .option("since", "TIME", "Those that ended then or later, in UTC: 2026-01-31[T12:00:00]")
          .option("until", "TIME", "Those that ended before then")
          .parse(words);
  const std::string by = arguments.choice("by", {"lease", "tenant"}).value_or("lease");
  wire::ListUsage request{.by_tenant = by == "tenant",
                          .tenant = arguments.text("tenant").value_or("")};
  request.since = time_flag(arguments, "since").value_or(request.since);
  request.until = time_flag(arguments, "until").value_or(request.until);

  const reports::Table table =
      reports::usage_table(ManagerQuery(arguments).list(request), request.by_tenant);
  if (arguments.has("json")) {
    program::print(fmt::format("{{\"{}s\": {}}}\n", by, table.json()));
  } else if (arguments.has("csv")) {
    program::print(table.csv());
  } else {
    program::print(table.size() > 0 ? table.text() : "No lease has ended.\n");
  }
  return 0;
}

}  // namespace rfaas::cli
