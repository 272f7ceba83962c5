#pragma once

#include <deque>

#include "server/resource_manager/node_registry.hpp"

namespace rfaas::cluster {

/// Ends leases on request, and remembers the latest, so that their clients get no new cores.
class Cancellations {
 public:
  Cancellations(const Ledger& ledger, NodeRegistry& registry)
      : ledger_(ledger), registry_(registry) {}

  /// Throws Error unless the request names one running lease, which the peer may end.
  wire::LeaseRow cancel(const wire::CancelLease& request, const control::Peer& peer);

  /// Throws Error if that lease has been cancelled.
  void check(const wire::Id& lease, const std::string& tenant) const;

 private:
  const Ledger& ledger_;
  NodeRegistry& registry_;
  std::deque<wire::EndLease> latest_;
};

}  // namespace rfaas::cluster
