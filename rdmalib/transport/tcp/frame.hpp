#pragma once

#include "rdmalib/transport/checks.hpp"

namespace rdmalib::tcp {

/// The numbers are on the wire. `size` bytes follow a Message, a Write and a Reply.
enum class FrameKind : std::uint32_t {
  Message = 1,
  Write = 2,
  Read = 3,
  FetchAdd = 4,
  CompareSwap = 5,
  Reply = 6,  ///< To the oldest Read, FetchAdd or CompareSwap that has had none.
  Denied = 7  ///< Repeats the size and target of an access. Its sender ignores all after that.
};

struct Frame {
  FrameKind kind{};
  std::uint64_t size = 0;
  RemoteAddress target{};
  std::uint64_t operand = 0;   ///< The amount to add, or the value to swap in.
  std::uint64_t expected = 0;  ///< The value to compare with.
};

inline constexpr std::size_t frame_size = 48;
using FrameBytes = std::array<std::byte, frame_size>;

/// The most operations that one end may have unfinished, which bounds the queues of both.
inline constexpr std::size_t max_unfinished = 65536;

/// No one operation copies much more than this, so that whoever waits for its turn gets it soon.
inline constexpr std::size_t max_bytes_per_call = std::size_t{2} << 20;

FrameBytes encode(const Frame& frame);

/// Throws TransportError for an unknown kind, or a size that the kind cannot have.
Frame decode(std::span<const std::byte, frame_size> bytes);

}  // namespace rdmalib::tcp
