#pragma once

#include <memory>

#include "rdmalib/os/mapping.hpp"
#include "rdmalib/transport/connection.hpp"

namespace rfaas::executor {

/// A worker's private buffer for payloads that do not stay in a slot. It grows to the largest call
/// so far, so a steady stream of calls maps and registers nothing. It is page-aligned, ends in a
/// guard, and is first touched by the worker, which puts it on the worker's NUMA node.
class Scratch {
 public:
  explicit Scratch(rdmalib::Access access) : access_(access) {}

  /// Growing loses the content. Throws OutOfMemory.
  std::byte* reserve(std::size_t size) {
    if (size >= capacity_) grow(size);
    return pages_.data();
  }

  /// The first `size` reserved bytes, ready for a transfer. Only as much as has ever travelled is
  /// registered, so a generous capacity costs no locked memory. Throws OutOfMemory.
  rdmalib::Piece piece(std::size_t size, rdmalib::Connection& connection);

  [[nodiscard]] std::byte* data() const { return pages_.data(); }
  [[nodiscard]] rdmalib::Bytes guard() const { return pages_.bytes().subspan(capacity_); }

  /// Whether it holds enough memory to be worth giving back when the worker is idle.
  [[nodiscard]] bool large() const { return capacity_ > (std::size_t{4} << 20); }
  void clear();

 private:
  void grow(std::size_t size);

  rdmalib::Access access_;
  std::size_t capacity_ = 0;
  rdmalib::Mapping pages_;
  std::unique_ptr<rdmalib::Region> region_;
};

}  // namespace rfaas::executor
