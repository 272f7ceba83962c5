#pragma once

#include <array>
#include <cstddef>

namespace rfaas::bench {

/// Mean microseconds of the scheduler and the ledger alone.
struct DecisionCost {
  double decision_us = 0;  ///< From a request to its answer, with the books brought up to date.
  double cycle_us = 0;     ///< That, the report of the claim, and the report of a release.
};

/// The two sizes take turns, so that a change in the machine's speed touches both.
std::array<DecisionCost, 2> measure_decisions(std::array<std::size_t, 2> nodes);

/// Of a real resource manager, with simulated nodes and clients on real connections.
struct ServedFigures {
  double connection_kib = 0;  ///< Resident memory for a connection that does nothing.
  double node_kib = 0;        ///< For a node with its leases, beyond that.
  double join_seconds = 0;
  double grant_us = 0;  ///< The median from Place to Placed, for one client.
  std::size_t clients_served = 0;
  double crowd_seconds = 0;  ///< For all clients to connect and get a grant each.
  double grants_per_second = 0;
};

ServedFigures measure_server(std::size_t nodes, std::size_t clients);

}  // namespace rfaas::bench
