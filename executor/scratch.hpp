#pragma once

#include <memory>

#include "base/os/mapping.hpp"
#include "rdmalib/transport/connection.hpp"

namespace rfaas::executor {

/// A worker's private buffer for payloads that do not stay in a slot. It grows to the largest call
/// so far, so a steady stream of calls maps and registers nothing. It is page-aligned, ends in a
/// guard, and is first touched by the worker, which puts it on the worker's NUMA node.
class Scratch {
 public:
  /// `padding` comes behind whatever is reserved, and before the guard.
  explicit Scratch(rdmalib::Access access, std::size_t padding = 0)
      : access_(access), padding_(padding) {}

  /// Growing loses the content. Throws OutOfMemory.
  std::byte* reserve(std::size_t size) {
    if (size + padding_ >= bytes_.size()) grow(size + padding_);
    return bytes_.data();
  }

  /// The first `size` reserved bytes, ready for a transfer. Only as much as has ever travelled is
  /// registered, so a generous capacity costs no locked memory. Throws OutOfMemory.
  rdmalib::Piece piece(std::size_t size, rdmalib::Connection& connection);

  [[nodiscard]] std::byte* data() const { return bytes_.data(); }
  [[nodiscard]] std::size_t capacity() const { return bytes_.size(); }
  [[nodiscard]] base::Bytes guard() const;

  /// Whether it holds enough memory to be worth giving back when the worker is idle.
  [[nodiscard]] bool large() const { return bytes_.size() >= huge_page_size; }
  void clear();

 private:
  static constexpr std::size_t huge_page_size = std::size_t{2} << 20;

  void grow(std::size_t size);

  rdmalib::Access access_;
  std::size_t padding_;
  base::Mapping pages_;
  base::MutableBytes bytes_;
  std::unique_ptr<rdmalib::Region> region_;
};

}  // namespace rfaas::executor
