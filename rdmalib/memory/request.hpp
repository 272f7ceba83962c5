#pragma once

#include <algorithm>
#include <cstddef>
#include <limits>

#include "base/bytes.hpp"

namespace rdmalib {

/// Every block starts and ends on a multiple of this, so no two share a cache line.
inline constexpr std::size_t granule = 64;

inline constexpr std::size_t max_header_size = (std::size_t{1} << 31) - 1;

/// More than any machine has, and small enough that a sum of a few cannot wrap.
inline constexpr std::size_t max_block_size = std::numeric_limits<std::size_t>::max() / 8;

/// The size of a block: its header room and then its payload, each in whole granules.
constexpr std::size_t block_size(std::size_t payload_size, std::size_t header_size) {
  return base::round_up(header_size, granule) +
         base::round_up(std::max<std::size_t>(payload_size, 1), granule);
}

/// The arguments of an allocation, checked, and the shape of the block that would satisfy them.
class AllocationRequest {
 public:
  /// Throws as MemoryPool::allocate says.
  AllocationRequest(std::size_t payload_size, std::size_t alignment, std::size_t header_size)
      : payload_size_(payload_size),
        alignment_(std::max(alignment, granule)),
        header_size_(header_size) {
    const bool power_of_two = (alignment ^ (alignment - 1)) > alignment - 1;
    if (!power_of_two || (payload_size | alignment) > max_block_size ||
        header_size > max_header_size) [[unlikely]] {
      refuse(payload_size, alignment, header_size);
    }
  }

  [[nodiscard]] std::size_t payload_size() const { return payload_size_; }
  [[nodiscard]] std::size_t header_size() const { return header_size_; }
  [[nodiscard]] std::size_t room() const { return base::round_up(header_size_, granule); }
  [[nodiscard]] std::size_t size() const { return block_size(payload_size_, header_size_); }

  /// How far past `start` the block must begin for its payload to be aligned.
  [[nodiscard]] std::size_t gap_at(const std::byte* start) const {
    return (0 - base::address_of(start) - room()) & (alignment_ - 1);
  }

  /// A range of this size holds the block wherever it starts.
  [[nodiscard]] std::size_t size_anywhere() const { return size() + alignment_ - granule; }

  /// A range of this size holds the block if it starts on a multiple of `boundary`.
  [[nodiscard]] std::size_t size_from(std::size_t boundary) const {
    return alignment_ <= boundary ? size() + gap_at(nullptr) : size_anywhere();
  }

 private:
  [[noreturn]] static void refuse(std::size_t payload_size, std::size_t alignment,
                                  std::size_t header_size);

  std::size_t payload_size_;
  std::size_t alignment_;
  std::size_t header_size_;
};

}  // namespace rdmalib
