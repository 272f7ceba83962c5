#pragma once

#include <compare>
#include <cstdint>
#include <set>

namespace rfaas::cluster {

struct Node;

/// Nodes in order of their room: by cores, then by memory. A search takes a logarithmic step for
/// each distinct number of cores that it passes over, however many nodes have that number.
class CapacityIndex {
 public:
  struct Room {
    std::uint32_t cores = 0;
    std::uint64_t memory_mib = 0;
    auto operator<=>(const Room&) const = default;
  };
  struct Entry {
    Room room;
    std::uint64_t serial = 0;  ///< Breaks ties, the same way in every run.
    const Node* node = nullptr;
    bool operator<(const Entry& other) const {
      return room != other.room ? room < other.room : serial < other.serial;
    }
  };
  using Place = std::set<Entry>::const_iterator;

  Place insert(const Entry& entry) { return entries_.insert(entry).first; }
  void erase(Place place) { entries_.erase(place); }
  [[nodiscard]] bool empty() const { return entries_.empty(); }

  void move(Place& place, Room room) {
    if (place->room == room) return;
    auto held = entries_.extract(place);
    held.value().room = room;
    place = entries_.insert(std::move(held)).position;
  }

  /// The node with the least room that has `needed` and that `usable` accepts, or null.
  const Node* tightest(Room needed, const auto& usable) const {
    for (auto at = entries_.lower_bound({needed}); at != entries_.end();) {
      if (at->room.memory_mib < needed.memory_mib) {
        at = entries_.lower_bound({{at->room.cores, needed.memory_mib}});
      } else if (usable(*at->node)) {
        return at->node;
      } else {
        ++at;
      }
    }
    return nullptr;
  }

  /// Visits the entries that have a core and `memory_mib`, roomiest first, while `visit` is true.
  void from_roomiest(std::uint64_t memory_mib, const auto& visit) const {
    for (auto at = entries_.end(); at != entries_.begin() && (--at)->room.cores > 0;) {
      if (at->room.memory_mib < memory_mib) {
        at = entries_.lower_bound({{at->room.cores, 0}});
      } else if (!visit(*at)) {
        return;
      }
    }
  }

 private:
  std::set<Entry> entries_;
};

}  // namespace rfaas::cluster
