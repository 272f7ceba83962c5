#pragma once

#include <compare>
#include <cstdint>
#include <list>
#include <map>

namespace rfaas::cluster {

struct Node;

/// Nodes in order of their room: by cores, then by memory. Those with equal room share a shelf, so
/// the cost of a search or a move depends on how many shelves there are, not on how many nodes.
class CapacityIndex {
 public:
  struct Room {
    std::uint32_t cores = 0;
    std::uint64_t memory_mib = 0;
    auto operator<=>(const Room&) const = default;
  };

  /// On a shelf, the node that came last is first.
  using Shelves = std::map<Room, std::list<const Node*>>;

  struct Place {
    Shelves::iterator shelf;
    std::list<const Node*>::iterator slot;
  };

  Place insert(const Node& node, Room room) {
    const auto shelf = shelf_for(room);
    return {shelf, shelf->second.insert(shelf->second.begin(), &node)};
  }

  void erase(Place place) {
    place.shelf->second.erase(place.slot);
    if (place.shelf->second.empty()) shelves_.erase(place.shelf);
  }

  void move(Place& place, Room room) {
    const auto to = shelf_for(room);
    if (to == place.shelf) return;
    to->second.splice(to->second.begin(), place.shelf->second, place.slot);
    if (place.shelf->second.empty()) shelves_.erase(place.shelf);
    place.shelf = to;
  }

  [[nodiscard]] bool empty() const { return shelves_.empty(); }

  /// The node with the least room that has `needed` and that `usable` accepts, or null.
  const Node* tightest(Room needed, const auto& usable) const {
    for (auto at = shelves_.lower_bound(needed); at != shelves_.end();) {
      if (at->first.memory_mib < needed.memory_mib) {
        at = shelves_.lower_bound({at->first.cores, needed.memory_mib});
        continue;
      }
      for (const Node* node : (at++)->second) {
        if (usable(*node)) return node;
      }
    }
    return nullptr;
  }

  /// Visits the nodes that have a core and `memory_mib`, roomiest first, while `visit` is true.
  void from_roomiest(std::uint64_t memory_mib, const auto& visit) const {
    for (auto at = shelves_.end(); at != shelves_.begin() && (--at)->first.cores > 0;) {
      if (at->first.memory_mib < memory_mib) {
        at = shelves_.lower_bound({at->first.cores, 0});
        continue;
      }
      for (const Node* node : at->second) {
        if (!visit(*node, at->first)) return;
      }
    }
  }

 private:
  /// Without a core, memory makes no difference.
  Shelves::iterator shelf_for(Room room) {
    return shelves_.try_emplace(room.cores == 0 ? Room{} : room).first;
  }

  Shelves shelves_;
};

}  // namespace rfaas::cluster
