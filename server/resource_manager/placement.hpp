#pragma once

#include <optional>
#include <string>
#include <unordered_set>
#include <vector>

#include "server/resource_manager/capacity_index.hpp"

namespace rfaas::cluster {

using Room = CapacityIndex::Room;

/// Nodes that have something in common, such as a library, ordered for both kinds of demand.
class NodeGroup {
 public:
  struct Member {
    CapacityIndex::Place by_room;
    CapacityIndex::Place by_fair_share;
  };

  Member insert(const NodeRecord& node, Room room);
  void move(Member& member, Room room);
  void erase(const Member& member);
  [[nodiscard]] bool empty() const { return by_room_.empty(); }

  [[nodiscard]] const CapacityIndex& index_for(std::uint64_t memory_mib_per_core) const {
    return memory_mib_per_core == 0 ? by_fair_share_ : by_room_;
  }

 private:
  CapacityIndex by_room_;
  CapacityIndex by_fair_share_;  ///< Counts only the cores that have their share of memory free.
};

struct Demand {
  std::uint32_t cores = 0;
  std::uint32_t min_cores = 0;
  std::uint64_t memory_mib_per_core = 0;  ///< 0 for each node's fair share.
  std::uint32_t step = 1;  ///< Each node gives a multiple of this, as both counts are.
};

struct Pick {
  const NodeRecord* node = nullptr;
  std::uint32_t cores = 0;
};

using NodeNames = std::unordered_set<std::string>;

/// Takes the one node that fits most tightly, so that others stay whole. If none fits, it takes the
/// roomiest nodes until one fits the rest. At each step `preferred`, a part of `all` or null, goes
/// first. Empty if there are fewer than `min_cores` to be had.
std::vector<Pick> place(const Demand& demand, const NodeGroup* preferred, const NodeGroup& all,
                        const NodeNames& avoid);

}  // namespace rfaas::cluster
