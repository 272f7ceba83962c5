#pragma once

#include <compare>
#include <cstdint>
#include <list>
#include <map>

namespace rfaas::cluster {

struct NodeRecord;

/// Nodes in order of their room: by cores, then by memory. Those with equal room share a bucket, so
/// the cost of a search or a move depends on how many buckets there are, not on how many nodes.
class CapacityIndex {
 public:
  struct Room {
    std::uint32_t cores = 0;
    std::uint64_t memory_mib = 0;
    auto operator<=>(const Room&) const = default;
  };

  /// On a bucket, the node that came last is first.
  using Buckets = std::map<Room, std::list<const NodeRecord*>>;

  struct Place {
    Buckets::iterator bucket;
    std::list<const NodeRecord*>::iterator slot;
  };

  Place insert(const NodeRecord& node, Room room) {
    const auto bucket = bucket_for(room);
    return {bucket, bucket->second.insert(bucket->second.begin(), &node)};
  }

  void erase(Place place) {
    place.bucket->second.erase(place.slot);
    if (place.bucket->second.empty()) buckets_.erase(place.bucket);
  }

  void move(Place& place, Room room) {
    const auto to = bucket_for(room);
    if (to == place.bucket) return;
    to->second.splice(to->second.begin(), place.bucket->second, place.slot);
    if (place.bucket->second.empty()) buckets_.erase(place.bucket);
    place.bucket = to;
  }

  [[nodiscard]] bool empty() const { return buckets_.empty(); }

  /// The node with the least room that has `needed` and that `usable` accepts, or null.
  const NodeRecord* tightest(Room needed, const auto& usable) const {
    for (auto at = buckets_.lower_bound(needed); at != buckets_.end();) {
      if (at->first.memory_mib < needed.memory_mib) {
        at = buckets_.lower_bound({at->first.cores, needed.memory_mib});
        continue;
      }
      for (const NodeRecord* node : (at++)->second) {
        if (usable(*node)) return node;
      }
    }
    return nullptr;
  }

  /// Visits the nodes that have a core and `memory_mib`, roomiest first, while `visit` is true.
  void from_most_free(std::uint64_t memory_mib, const auto& visit) const {
    for (auto at = buckets_.end(); at != buckets_.begin() && (--at)->first.cores > 0;) {
      if (at->first.memory_mib < memory_mib) {
        at = buckets_.lower_bound({at->first.cores, 0});
        continue;
      }
      for (const NodeRecord* node : at->second) {
        if (!visit(*node, at->first)) return;
      }
    }
  }

 private:
  /// Without a core, memory makes no difference.
  Buckets::iterator bucket_for(Room room) {
    return buckets_.try_emplace(room.cores == 0 ? Room{} : room).first;
  }

  Buckets buckets_;
};

}  // namespace rfaas::cluster
