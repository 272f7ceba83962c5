#include "server/resource_manager/views.hpp"

#include <fmt/core.h>

#include <set>

#include "common/control/ids.hpp"
#include "common/wire/error_names.hpp"

namespace rfaas::cluster {
namespace {

class Exposition {
 public:
  Exposition& family(std::string_view name, std::string_view type, std::string_view help) {
    name_ = name;
    text_ += fmt::format("# HELP rfaas_{0} {1}\n# TYPE rfaas_{0} {2}\n", name, help, type);
    return *this;
  }
  Exposition& sample(auto value, std::string_view suffix = {}) {
    text_ += fmt::format("rfaas_{}{} {}\n", name_, suffix, value);
    return *this;
  }
  std::string text() && { return std::move(text_); }

 private:
  std::string_view name_;
  std::string text_;
};

void add_capacity(Exposition& out, const Ledger& ledger, std::size_t known_nodes) {
  std::size_t draining = 0;
  std::size_t shares = 0;
  std::uint64_t cores = 0;
  std::uint64_t memory_mib = 0;
  std::uint64_t free_memory_mib = 0;
  for (const auto& [name, node] : ledger.nodes()) {
    shares += node.shares.size();
    if (node.draining) {
      ++draining;
      continue;
    }
    cores += node.lent.cores;
    memory_mib += node.lent.memory_mib;
    free_memory_mib += node.free().memory_mib;
  }
  out.family("nodes", "gauge", "Nodes that are known.")
      .sample(ledger.nodes().size() - draining, R"({state="up"})")
      .sample(draining, R"({state="draining"})")
      .sample(known_nodes - ledger.nodes().size(), R"({state="down"})");
  out.family("cores", "gauge", "Cores of the nodes that are up.")
      .sample(ledger.free_cores(), R"({state="free"})")
      .sample(cores - ledger.free_cores(), R"({state="leased"})");
  out.family("memory_bytes", "gauge", "Memory of the nodes that are up.")
      .sample(free_memory_mib << 20U, R"({state="free"})")
      .sample((memory_mib - free_memory_mib) << 20U, R"({state="leased"})");
  out.family("shares", "gauge", "Parts of leases, each on one node.").sample(shares);
}

void add_requests(Exposition& out, const RequestCounts& requests) {
  out.family("requests_total", "counter", "Requests for cores that have been answered.")
      .sample(requests.granted, R"({outcome="granted"})")
      .sample(requests.refused, R"({outcome="refused"})");
  out.family("grant_duration_seconds", "histogram", "Time from a request to its grant.");
  for (std::size_t i = 0; i < RequestCounts::bounds.size(); ++i) {
    out.sample(requests.granted_within.at(i),
               fmt::format(R"(_bucket{{le="{}"}})", RequestCounts::bounds.at(i)));
  }
  out.sample(requests.granted, R"(_bucket{le="+Inf"})")
      .sample(requests.seconds_to_grant, "_sum")
      .sample(requests.granted, "_count");
}

void add_calls(Exposition& out, const Totals& totals) {
  out.family("calls_total", "counter", "Calls that workers have started.").sample(totals.calls);
  out.family("call_failures_total", "counter", "Calls that have ended with an error.");
  // Each code is there from the start, so that its first failure shows as a rise.
  for (std::size_t number = 1; number <= wire::error_names.size(); ++number) {
    const auto code = static_cast<ErrorCode>(number);
    const auto found = totals.failures.find(code);
    out.sample(found != totals.failures.end() ? found->second : 0,
               fmt::format(R"({{code="{}"}})", wire::error_name(code)));
  }
  out.family("executor_restarts_total", "counter", "Executors that have replaced another.")
      .sample(totals.restarts);
}

}  // namespace

std::vector<wire::LeaseRow> lease_rows(const Ledger& ledger, const std::string& tenant) {
  struct Lease {
    wire::LeaseRow row;
    std::set<std::string> nodes;
  };
  std::map<std::pair<wire::Id, std::string>, Lease> leases;
  for (const auto& [name, node] : ledger.nodes()) {
    for (const auto& [id, share] : node.shares) {
      if (!tenant.empty() && share.tenant != tenant) continue;
      auto& [row, nodes] = leases[{share.lease, share.tenant}];
      nodes.insert(name);
      if (share.state == wire::ShareState::Running) {
        const bool first = row.state != wire::ShareState::Running;
        row.started = first ? share.started : std::min(row.started, share.started);
        row.label = share.label;
      }
      row.state = std::max(row.state, share.state);
      row.cores += share.cores;
      row.memory_mib += share.memory_mib;
      row.calls += share.usage.calls;
      row.activity.add(share.activity);
    }
  }
  std::vector<wire::LeaseRow> rows;
  rows.reserve(leases.size());
  for (auto& [key, lease] : leases) {
    wire::LeaseRow& row = rows.emplace_back(std::move(lease.row));
    row.lease = control::to_hex(key.first);
    row.tenant = key.second;
    for (const std::string& node : lease.nodes) {
      if (row.nodes.size() < wire::max_node_list)
        row.nodes += (row.nodes.empty() ? "" : ",") + node;
    }
  }
  std::ranges::stable_sort(rows, {}, &wire::LeaseRow::started);
  return rows;
}

void RequestCounts::count_grant(std::chrono::duration<double> taken) {
  ++granted;
  seconds_to_grant += taken.count();
  for (std::size_t i = 0; i < bounds.size(); ++i) {
    if (taken.count() <= bounds.at(i)) ++granted_within.at(i);
  }
}

std::string metrics(const Ledger& ledger, const ManagerStatistics& statistics) {
  Exposition out;
  add_capacity(out, ledger, statistics.known_nodes);
  out.family("clients", "gauge", "Clients that are connected.").sample(statistics.clients);
  out.family("waiting_requests", "gauge", "Requests that wait for cores.")
      .sample(statistics.waiting);
  add_requests(out, statistics.requests);
  add_calls(out, ledger.totals());
  out.family("usage_database_failing", "gauge", "1 while usage cannot be written.")
      .sample(statistics.usage_database_failing ? 1 : 0);
  return std::move(out).text();
}

}  // namespace rfaas::cluster
