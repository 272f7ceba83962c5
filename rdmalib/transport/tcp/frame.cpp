#include "rdmalib/transport/tcp/frame.hpp"

#include <fmt/core.h>

#include "rdmalib/transport/socket/socket_connection.hpp"

namespace rdmalib::tcp {
namespace {

constexpr std::size_t size_at = 8;
constexpr std::size_t address_at = 16;
constexpr std::size_t key_at = 24;
constexpr std::size_t operand_at = 32;
constexpr std::size_t expected_at = 40;

bool is_valid(const Frame& frame) {
  switch (frame.kind) {
    case FrameKind::Message:
      return frame.size >= head_size && frame.size <= max_message_size;
    case FrameKind::FetchAdd:
    case FrameKind::CompareSwap:
      return frame.size == word_size;
    case FrameKind::Write:
    case FrameKind::Read:
    case FrameKind::Reply:
    case FrameKind::Denied:
      return frame.size != 0;
  }
  return false;
}

}  // namespace

FrameBytes encode(const Frame& frame) {
  FrameBytes bytes{};
  base::store(bytes.data(), frame.kind);
  base::store(&bytes[size_at], frame.size);
  base::store(&bytes[address_at], frame.target.address);
  base::store(&bytes[key_at], frame.target.key);
  base::store(&bytes[operand_at], frame.operand);
  base::store(&bytes[expected_at], frame.expected);
  return bytes;
}

Frame decode(std::span<const std::byte, frame_size> bytes) {
  const auto word = [&](std::size_t at) { return base::load<std::uint64_t>(&bytes[at]); };
  const Frame frame{base::load<FrameKind>(bytes.data()),
                    word(size_at),
                    {word(address_at), word(key_at)},
                    word(operand_at),
                    word(expected_at)};
  if (!is_valid(frame)) {
    throw_protocol_error(fmt::format("sent a frame of kind {} and size {}",
                                     static_cast<std::uint32_t>(frame.kind), frame.size));
  }
  return frame;
}

}  // namespace rdmalib::tcp
