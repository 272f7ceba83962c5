#pragma once

#include <algorithm>
#include <map>
#include <string>
#include <vector>

#include "common/settings/address.hpp"
#include "common/wire/cluster_messages.hpp"
#include "server/resource_manager/placement.hpp"

namespace rfaas::cluster {

/// What the resource manager knows of a node that is linked to it.
struct NodeRecord {
  struct Membership {
    std::pair<const std::string, NodeGroup>* group;
    NodeGroup::Member member;
  };

  std::string name;
  settings::Address address;
  Room size;  ///< What it has.
  Room lent;  ///< The part of that which the operator has lent.
  bool admits_tenants = false;
  bool draining = false;
  std::vector<wire::CachedLibrary> libraries;

  std::map<wire::Id, wire::ShareRecord> shares;
  std::uint64_t held_cores = 0;
  std::uint64_t held_memory_mib = 0;
  std::uint64_t granted_memory_mib = 0;

  std::uint64_t restarts = 0;  ///< Of executors, since it linked.
  std::string last_error;

  std::vector<Membership> by_free_room;
  std::vector<Membership> by_lent_room;

  [[nodiscard]] std::uint64_t fair_share() const {
    return std::max<std::uint64_t>(1, lent.memory_mib / std::max(1U, lent.cores));
  }

  /// More than the node has may be held for a moment: a client that came through a database was
  /// faster than a reservation, which the node is about to refuse.
  [[nodiscard]] Room free() const {
    const auto left = [](std::uint64_t all, std::uint64_t held) {
      return all - std::min(all, held);
    };
    if (draining) return {};
    return {static_cast<std::uint32_t>(left(lent.cores, held_cores)),
            std::min(left(size.memory_mib, held_memory_mib),
                     left(lent.memory_mib, granted_memory_mib))};
  }
};

}  // namespace rfaas::cluster
