#pragma once

#include <array>
#include <boost/intrusive/set.hpp>
#include <cstddef>
#include <cstdint>
#include <forward_list>
#include <map>
#include <utility>
#include <vector>

#include "base/bytes.hpp"
#include "rdmalib/memory/request.hpp"

namespace rdmalib {

/// Knows which parts of some ranges are free. It never touches them, and is not thread-safe.
///
/// Holes are kept in two trees, by size for the best fit and by address for merging. A small block
/// that comes back is first cached as it is for the next request of its size, and merged only when
/// that could help. One spare record is kept for each block that is out, so giving cannot fail.
class FreeSpace {
 public:
  FreeSpace() = default;
  FreeSpace(const FreeSpace&) = delete;
  FreeSpace& operator=(const FreeSpace&) = delete;
  ~FreeSpace() = default;

  /// `range` is whole granules. No block will span two ranges, even if they are neighbours.
  void add(base::MutableBytes range);

  /// Forgets the range that starts there, unless some of it is taken.
  bool remove_if_free(const std::byte* range) noexcept;

  /// Says whether to take no more from the range that starts there.
  void set_avoided(const std::byte* range, bool avoided) noexcept;

  /// Whether the range that holds this byte is avoided.
  [[nodiscard]] bool avoids(const std::byte* inside) const {
    return avoided_ranges_ != 0 && std::prev(ranges_.upper_bound(inside))->second.avoided;
  }

  /// The start of a cached block that suits, or null. Constant time.
  std::byte* take_cached(const AllocationRequest& request) noexcept {
    const std::size_t size = request.size();
    if (size > largest_cached) return nullptr;
    Stack& free_list = free_list_for(size);
    if (free_list.empty() || request.gap_at(free_list.top().start) != 0) return nullptr;
    Hole& hole = free_list.pop();
    spare_.push(hole);
    --cached_;
    count_taken(size);
    return hole.start;
  }

  /// The start of a block, or null if no hole holds it. Amortised logarithmic time.
  std::byte* take(const AllocationRequest& request);

  /// The same from a range that is wholly free and large enough.
  std::byte* take_from(const std::byte* range, const AllocationRequest& request);

  void give(std::byte* start, std::size_t size) noexcept {
    Hole& hole = spare_.pop();
    hole.start = start;
    hole.size = size;
    --taken_blocks_;
    taken_bytes_ -= size;
    if (size <= largest_cached && !avoids(start)) {
      free_list_for(size).push(hole);
      ++cached_;
    } else {
      merge(hole);
    }
  }

  [[nodiscard]] std::size_t taken_blocks() const { return taken_blocks_; }
  [[nodiscard]] std::size_t taken_bytes() const { return taken_bytes_; }

 private:
  static constexpr std::size_t largest_cached = 8192 + granule;

  using Hook =
      boost::intrusive::set_member_hook<boost::intrusive::link_mode<boost::intrusive::normal_link>,
                                        boost::intrusive::optimize_size<true>>;

  struct Hole {
    std::byte* start = nullptr;
    std::size_t size = 0;
    Hole* below = nullptr;
    Hook by_address;
    Hook by_size;
  };

  struct Range {
    std::size_t size = 0;
    bool avoided = false;
  };

  class Stack {
   public:
    [[nodiscard]] bool empty() const { return top_ == nullptr; }
    [[nodiscard]] const Hole& top() const { return *top_; }
    void push(Hole& hole) { hole.below = std::exchange(top_, &hole); }
    Hole& pop() { return *std::exchange(top_, top_->below); }

   private:
    Hole* top_ = nullptr;
  };

  struct Address {
    using type = std::uintptr_t;
    type operator()(const Hole& hole) const { return base::address_of(hole.start); }
  };

  struct SizeThenAddress {
    using type = std::pair<std::size_t, std::uintptr_t>;
    type operator()(const Hole& hole) const { return {hole.size, base::address_of(hole.start)}; }
  };

  template <Hook Hole::* hook, class Key>
  using Tree = boost::intrusive::set<Hole, boost::intrusive::member_hook<Hole, Hook, hook>,
                                     boost::intrusive::key_of_value<Key>>;

  Stack& free_list_for(std::size_t size) { return free_lists_[size / granule - 1]; }

  void count_taken(std::size_t size) {
    ++taken_blocks_;
    taken_bytes_ += size;
  }

  [[nodiscard]] std::size_t unused_records() const;
  void add_records(std::size_t count);
  void reserve_for_carving();
  Hole* best_fit(const AllocationRequest& request);
  std::byte* carve(Hole& hole, const AllocationRequest& request);
  void link(std::byte* start, std::size_t size) noexcept;
  void unlink(Hole& hole) noexcept;
  void merge(Hole& hole) noexcept;
  void merge_cached() noexcept;

  Stack spare_;
  std::size_t cached_ = 0;
  std::size_t taken_blocks_ = 0;
  std::size_t taken_bytes_ = 0;
  std::size_t avoided_ranges_ = 0;
  std::array<Stack, largest_cached / granule> free_lists_;
  std::forward_list<std::vector<Hole>> records_;
  std::size_t record_count_ = 0;
  Tree<&Hole::by_address, Address> by_address_;
  Tree<&Hole::by_size, SizeThenAddress> by_size_;  // Leaves out the avoided ranges.
  std::map<const std::byte*, Range> ranges_;
};

}  // namespace rdmalib
