#pragma once

#include <optional>
#include <span>
#include <string>

#include "rdmalib/transport/cards.hpp"

namespace rfaas::cli::checks {

/// What `rfaas doctor --measure` has found of one node.
struct NodeSpeed {
  std::string node;
  std::string transport{};  ///< Empty if no call could be made.
  std::optional<rdmalib::Card> card{};
  std::uint32_t link_rate = 0;  ///< Mbit/s, of the slower end's card. 0 if there is none.
  double round_trip_us = 0;
  double bandwidth_gbit = 0;
  std::string problem{};  ///< Why it failed, or why it counts as slow.
};

/// Adds to the problem of each node that is far slower than its link, or than the median of the
/// other nodes on its transport.
void point_out_slow_nodes(std::span<NodeSpeed> nodes);

}  // namespace rfaas::cli::checks
