#pragma once

#include <algorithm>
#include <cstdint>
#include <ext/pb_ds/assoc_container.hpp>
#include <ext/pb_ds/tree_policy.hpp>
#include <functional>
#include <tuple>

namespace rdmalib {

/// Intervals that may overlap or repeat, each with a value. Every operation is logarithmic however
/// they overlap: this is a red-black tree by start, whose nodes know the furthest end below them.
template <class Point, class Value>
class IntervalIndex {
 public:
  struct Key {
    Point start;
    Point end;
    std::uint64_t serial;  ///< Tells equal intervals apart.

    friend bool operator<(const Key& left, const Key& right) {
      return std::tie(left.start, left.serial) < std::tie(right.start, right.serial);
    }
  };

  void insert(const Key& key, const Value& value) { tree_.insert({key, value}); }
  void erase(const Key& key) { tree_.erase(key); }

  /// The value of some interval that holds all of `start` to `end`, or null.
  [[nodiscard]] const Value* find_holding(Point start, Point end) const {
    const auto none = tree_.node_end();
    auto node = tree_.node_begin();
    while (node != none) {
      const auto& [key, value] = **node;
      const auto left = node.get_l_child();
      const bool starts_in_time = !(start < key.start);
      if (starts_in_time && !(key.end < end)) return &value;
      // If this one starts in time then so do all on its left, and only their ends matter.
      const bool left_reaches = left != none && !(left.get_metadata() < end);
      node = !starts_in_time || left_reaches ? left : node.get_r_child();
    }
    return nullptr;
  }

 private:
  template <class ConstNode, class Node, class Compare, class Allocator>
  struct FurthestEnd {
    using metadata_type = Point;

    void operator()(Node node, ConstNode none) const {
      Point furthest = (*node)->first.end;
      for (const Node& child : {node.get_l_child(), node.get_r_child()}) {
        if (child != none) furthest = std::max(furthest, child.get_metadata());
      }
      // The tree offers its update policy no other way to store the result.
      const_cast<Point&>(node.get_metadata()) = furthest;
    }
  };

  __gnu_pbds::tree<Key, Value, std::less<>, __gnu_pbds::rb_tree_tag, FurthestEnd> tree_;
};

}  // namespace rdmalib
