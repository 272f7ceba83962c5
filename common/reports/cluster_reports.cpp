#include "common/reports/cluster_reports.hpp"

#include <fmt/core.h>

#include <ctime>

#include "base/text.hpp"
#include "common/settings/spelling.hpp"

namespace rfaas::reports {
namespace {

Cell id_cell(const std::string& id) { return Cell(id).shown_as(id.substr(0, 12)); }

Cell nodes_cell(const std::string& nodes) {
  constexpr std::size_t widest = 40;
  return nodes.size() <= widest ? nodes : Cell(nodes).shown_as(nodes.substr(0, widest) + "...");
}

Cell mib_cell(std::uint64_t mib) { return Cell(mib).shown_as(base::format_size(mib << 20U)); }

Cell seconds_cell(std::chrono::duration<double> time) {
  const double hours = time.count() / 3600;
  return Cell(time.count(), 6)
      .shown_as(hours < 1 ? fmt::format("{:.3f} s", time.count()) : fmt::format("{:.2f} h", hours));
}

Cell optional_cell(const std::string& text) { return text.empty() ? Cell() : text; }

Cell bytes_cell(std::uint64_t bytes) { return Cell(bytes).shown_as(base::format_size(bytes)); }

std::vector<Table::Column> with_label(std::vector<Table::Column> columns) {
  columns.insert(columns.end(), {"name", "user", "host", "library"});
  return columns;
}

std::vector<Cell> with_label(std::vector<Cell> cells, const wire::LeaseLabel& label) {
  const std::string file = label.library.substr(label.library.rfind('/') + 1);
  cells.insert(cells.end(),
               {optional_cell(label.name), optional_cell(label.user), optional_cell(label.host),
                optional_cell(label.library).shown_as(file)});
  return cells;
}

std::vector<Table::Column> with_activity(std::vector<Table::Column> columns) {
  columns.emplace_back("held_cores", "HELD");
  columns.emplace_back("busy_cores", "BUSY");
  columns.emplace_back("calls_per_second", "CALLS/S");
  columns.emplace_back("memory_bytes", "MEMORY");
  columns.insert(columns.end(), {"restarts", "last_error"});
  return columns;
}

std::vector<Cell> with_activity(std::vector<Cell> cells, std::uint32_t held,
                                const wire::Activity& activity) {
  cells.insert(cells.end(), {held, Cell(static_cast<double>(activity.busy_millicores) / 1000, 1),
                             activity.calls_per_second, bytes_cell(activity.memory_bytes),
                             activity.restarts, optional_cell(activity.last_error)});
  return cells;
}

const char* name_of(wire::NodeState state) {
  if (state == wire::NodeState::Up) return "up";
  return state == wire::NodeState::Draining ? "draining" : "down";
}

}  // namespace

Table node_table(std::span<const wire::NodeRow> rows) {
  Table table({"node",
               "address",
               "port",
               "state",
               "cores",
               "free_cores",
               {std::string("memory_mib"), "MEMORY"},
               {std::string("free_memory_mib"), "FREE MEMORY"},
               "problem"});
  for (const wire::NodeRow& row : rows) {
    table.add({row.name, row.host, row.port, name_of(row.state), row.cores, row.free_cores,
               mib_cell(row.memory_mib), mib_cell(row.free_memory_mib),
               optional_cell(row.problem)});
  }
  return table;
}

Table lease_table(std::span<const wire::LeaseRow> rows) {
  Table table(with_label({"lease",
                          "tenant",
                          "state",
                          "cores",
                          {std::string("memory_mib"), "MEMORY"},
                          "calls",
                          "started",
                          "nodes"}));
  for (const wire::LeaseRow& row : rows) {
    const bool running = row.state == wire::ShareState::Running;
    table.add(with_label({id_cell(row.lease), row.tenant, running ? "running" : "reserved",
                          row.cores, mib_cell(row.memory_mib), row.calls,
                          running ? format_time(row.started) : Cell(), nodes_cell(row.nodes)},
                         row.label));
  }
  return table;
}

Table usage_table(std::span<const wire::UsageRow> rows, bool by_tenant) {
  using Columns = std::vector<Table::Column>;
  Columns columns = by_tenant ? Columns{"tenant", "leases", "incomplete_leases"}
                              : Columns{"lease", "tenant", "nodes", "started", "ended", "complete"};
  columns.emplace_back("core_seconds", "CORE TIME");
  columns.emplace_back("cpu_seconds", "CPU TIME");
  columns.emplace_back("peak_memory_bytes", "PEAK MEMORY");
  columns.emplace_back("calls");
  columns.emplace_back("function_seconds", "IN FUNCTIONS");
  columns.emplace_back("hot_polling_seconds", "HOT POLLING");
  Table table(by_tenant ? columns : with_label(columns));
  for (const wire::UsageRow& row : rows) {
    using Cells = std::vector<Cell>;
    Cells cells = by_tenant ? Cells{row.tenant, row.leases, row.incomplete}
                            : Cells{id_cell(row.lease),     row.tenant,
                                    nodes_cell(row.nodes),  format_time(row.started),
                                    format_time(row.ended), row.incomplete == 0};
    cells.insert(
        cells.end(),
        {seconds_cell(row.core_time), seconds_cell(row.cpu_time), bytes_cell(row.peak_memory_bytes),
         row.calls, seconds_cell(row.function_time), seconds_cell(row.hot_polling_time)});
    table.add(by_tenant ? cells : with_label(cells, row.label));
  }
  return table;
}

Table node_activity_table(std::span<const wire::NodeRow> rows) {
  Table table(with_activity({"node", "state", "cores"}));
  for (const wire::NodeRow& row : rows) {
    table.add(
        with_activity({row.name, name_of(row.state), row.cores}, row.held_cores, row.activity));
  }
  return table;
}

Table lease_activity_table(std::span<const wire::LeaseRow> rows) {
  Table table(with_activity({"lease", "name", "user"}));
  for (const wire::LeaseRow& row : rows) {
    table.add(with_activity(
        {id_cell(row.lease), optional_cell(row.label.name), optional_cell(row.label.user)},
        row.cores, row.activity));
  }
  return table;
}

std::string format_time(wire::Timestamp time) {
  const std::time_t seconds = std::chrono::floor<std::chrono::seconds>(time).count();
  std::tm parts{};
  ::gmtime_r(&seconds, &parts);
  return fmt::format("{:04}-{:02}-{:02}T{:02}:{:02}:{:02}Z", parts.tm_year + 1900, parts.tm_mon + 1,
                     parts.tm_mday, parts.tm_hour, parts.tm_min, parts.tm_sec);
}

wire::Timestamp parse_time(const std::string& text) {
  for (const char* form : {"%F", "%FT%R", "%FT%T", "%F %R", "%F %T"}) {
    std::tm parts{};
    const char* rest = ::strptime(text.c_str(), form, &parts);
    if (rest == nullptr || (*rest != '\0' && std::string_view(rest) != "Z")) continue;
    const int day = parts.tm_mday;
    const std::chrono::seconds time(::timegm(&parts));
    // The 30th of February would come out as a day in March, and 31-01-26 as the year 31.
    if (parts.tm_mday == day && time.count() >= 0) return time;
  }
  throw Error(
      ErrorCode::InvalidArgument,
      settings::shown(text) + " is not a time in UTC such as 2026-01-31 or 2026-01-31T12:00:00");
}

}  // namespace rfaas::reports
