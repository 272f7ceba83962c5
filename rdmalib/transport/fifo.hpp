#pragma once

#include <algorithm>
#include <cstddef>
#include <utility>
#include <vector>

namespace rdmalib {

/// A queue that, unlike std::deque, allocates only when it is longer than it has ever been.
template <class Item>
class Fifo {
 public:
  [[nodiscard]] bool empty() const { return size_ == 0; }
  [[nodiscard]] std::size_t size() const { return size_; }
  Item& operator[](std::size_t index) { return items_[(first_ + index) & (items_.size() - 1)]; }
  Item& front() { return items_[first_]; }

  void push(Item item) {
    if (size_ == items_.size()) grow();
    (*this)[size_++] = std::move(item);
  }

  void pop() {
    front() = Item{};
    // A queue that keeps up stays on one cache line.
    first_ = --size_ == 0 ? 0 : (first_ + 1) & (items_.size() - 1);
  }

 private:
  static constexpr std::size_t first_capacity = 128;

  void grow() {
    std::vector<Item> larger(std::max(items_.size() * 2, first_capacity));
    for (std::size_t i = 0; i < size_; ++i) larger[i] = std::move((*this)[i]);
    items_ = std::move(larger);
    first_ = 0;
  }

  std::vector<Item> items_;
  std::size_t first_ = 0;
  std::size_t size_ = 0;
};

}  // namespace rdmalib
