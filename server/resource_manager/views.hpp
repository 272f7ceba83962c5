#pragma once

#include <array>

#include "server/resource_manager/ledger.hpp"

/// What is told about the cluster, as opposed to what is decided.
namespace rfaas::cluster {

/// Oldest first. All tenants' if `tenant` is empty.
std::vector<wire::LeaseRow> lease_rows(const Ledger& ledger, const std::string& tenant);

/// The requests for cores that have been answered.
struct RequestCounts {
  /// In seconds.
  static constexpr std::array bounds{0.0003, 0.001, 0.003, 0.01, 0.1, 1.0, 10.0, 100.0};

  void count_grant(std::chrono::duration<double> taken);

  std::uint64_t granted = 0;
  std::uint64_t refused = 0;
  std::array<std::uint64_t, bounds.size()> granted_within{};
  double seconds_to_grant = 0;
};

struct ManagerStatistics {
  std::size_t known_nodes = 0;
  std::size_t clients = 0;
  std::size_t waiting = 0;
  bool usage_database_failing = false;
  RequestCounts requests;
};

/// In Prometheus's text format. Anyone may read it, so it names no node and no tenant.
std::string metrics(const Ledger& ledger, const ManagerStatistics& statistics);

}  // namespace rfaas::cluster
