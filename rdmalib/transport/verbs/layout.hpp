#pragma once

#include <cstddef>
#include <cstdint>

#include "rdmalib/transport/checks.hpp"

/// The sizes of a connection's memory and queues, which all follow from the ring's.
namespace rdmalib::verbs {

inline constexpr std::size_t cache_line = 64;

/// A slot starts with the message's size, which only a device without immediates writes.
inline constexpr std::size_t slot_prefix = 8;
inline constexpr std::size_t slot_size = base::round_up(slot_prefix + max_message_size, cache_line);

/// After the last slot comes a line that nobody reads, for requests that must name some memory.
inline constexpr std::size_t dummy_offset = ring_slots * slot_size;
inline constexpr std::size_t ring_size = dummy_offset + cache_line;

constexpr std::size_t slot_offset(std::uint64_t message) {
  return message % ring_slots * slot_size;
}

/// A receive for each credit, and as many again so that they can be reposted in batches.
inline constexpr std::uint32_t wanted_receive_depth = 2 * ring_slots;

/// For each credit a write, a message and its send, and one more for the unsignalled ones.
inline constexpr std::uint32_t wanted_send_depth = 4 * ring_slots;

/// Sixteen scatter entries take as much room in a work request as the inline bytes.
inline constexpr std::uint32_t wanted_inline_size = 256;
inline constexpr std::uint32_t wanted_scatter_entries = 16;

static_assert((slot_prefix + head_size) % 16 == 0, "a body is 16-byte aligned");

/// What a device granted.
struct QueueSizes {
  std::uint32_t send_depth = 0;
  std::uint32_t receive_depth = 0;
  std::uint32_t write_entries = 0;
  std::uint32_t read_entries = 0;
  std::uint32_t inline_size = 0;
  std::uint32_t max_transfer = 0;
};

}  // namespace rdmalib::verbs
