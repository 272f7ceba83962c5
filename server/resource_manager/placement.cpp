#include "server/resource_manager/placement.hpp"

#include <algorithm>

#include "server/resource_manager/node_record.hpp"

namespace rfaas::cluster {
namespace {

std::uint32_t cores_in(Room room, std::uint64_t memory_mib_per_core) {
  if (memory_mib_per_core == 0) return room.cores;
  return static_cast<std::uint32_t>(
      std::min<std::uint64_t>(room.cores, room.memory_mib / memory_mib_per_core));
}

Room in_fair_shares(const NodeRecord& node, Room room) {
  return {cores_in(room, node.fair_share()), 0};
}

class PlacementSearch {
 public:
  PlacementSearch(const Demand& demand, const NodeNames& avoid)
      : memory_(demand.memory_mib_per_core),
        step_(demand.step),
        missing_(demand.cores),
        avoid_(avoid) {}

  /// True once nothing is missing.
  bool take_one(const NodeGroup& group) {
    const NodeRecord* node = group.index_for(memory_).tightest(
        {missing_, missing_ * memory_},
        [this](const NodeRecord& candidate) { return usable(candidate); });
    if (node != nullptr) take(*node, missing_);
    return missing_ == 0;
  }

  bool take_several(const NodeGroup& group) {
    group.index_for(memory_).from_most_free(memory_, [&](const NodeRecord& node, Room room) {
      if (!usable(node)) return true;
      const std::uint32_t cores = cores_in(room, memory_) / step_ * step_;
      if (cores == 0) return room.cores >= step_;
      if (cores >= missing_) return !take_one(group);
      take(node, cores);
      taken_.insert(&node);
      return true;
    });
    return missing_ == 0;
  }

  [[nodiscard]] std::uint32_t missing() const { return missing_; }
  std::vector<Pick> picks() && { return std::move(picks_); }

 private:
  [[nodiscard]] bool usable(const NodeRecord& node) const {
    return (taken_.empty() || !taken_.contains(&node)) &&
           (avoid_.empty() || !avoid_.contains(node.name));
  }
  void take(const NodeRecord& node, std::uint32_t cores) {
    picks_.push_back({&node, cores});
    missing_ -= cores;
  }

  std::uint64_t memory_;
  std::uint32_t step_;
  std::uint32_t missing_;
  const NodeNames& avoid_;
  std::unordered_set<const NodeRecord*> taken_;
  std::vector<Pick> picks_;
};

}  // namespace

NodeGroup::Member NodeGroup::insert(const NodeRecord& node, Room room) {
  return {by_room_.insert(node, room), by_fair_share_.insert(node, in_fair_shares(node, room))};
}

void NodeGroup::move(Member& member, Room room) {
  by_room_.move(member.by_room, room);
  by_fair_share_.move(member.by_fair_share, in_fair_shares(**member.by_room.slot, room));
}

void NodeGroup::erase(const Member& member) {
  by_room_.erase(member.by_room);
  by_fair_share_.erase(member.by_fair_share);
}

std::vector<Pick> place(const Demand& demand, const NodeGroup* preferred, const NodeGroup& all,
                        const NodeNames& avoid) {
  PlacementSearch search(demand, avoid);
  const bool whole =
      (preferred != nullptr && search.take_one(*preferred)) || search.take_one(all) ||
      (preferred != nullptr && search.take_several(*preferred)) || search.take_several(all);
  if (!whole && demand.cores - search.missing() < demand.min_cores) return {};
  return std::move(search).picks();
}

}  // namespace rfaas::cluster
