#pragma once

#include <algorithm>
#include <cstdint>
#include <cstring>

#include "base/bytes.hpp"

/// An input is an Order and then its tag's pattern. The result is the pattern of the inverted tag.
/// An input that is too short for an Order is echoed.
namespace rfaas::soak {

enum class Act : std::uint8_t {
  Answer,
  Dawdle,  ///< Keeps writing its result for 30 ms.
  Throw,
  Abort,
  Exit
};

struct Order {
  std::uint64_t tag = 0;
  std::uint32_t result_size = 0;
  Act act = Act::Answer;
  bool may_repeat = false;
  std::uint16_t unused = 0;
};

constexpr std::uint64_t pattern_word(std::uint64_t tag, std::size_t offset) {
  return (tag + offset) * 0x9E37'79B9'7F4A'7C15;
}

inline void write_pattern(base::MutableBytes bytes, std::uint64_t tag) {
  std::size_t at = 0;
  for (; bytes.size() - at >= 8; at += 8) base::store(&bytes[at], pattern_word(tag, at));
  const std::uint64_t last = pattern_word(tag, at);
  if (at < bytes.size()) std::memcpy(&bytes[at], &last, bytes.size() - at);
}

inline bool has_pattern(base::Bytes bytes, std::uint64_t tag) {
  std::size_t at = 0;
  for (; bytes.size() - at >= 8; at += 8) {
    if (base::load<std::uint64_t>(&bytes[at]) != pattern_word(tag, at)) return false;
  }
  const std::uint64_t last = pattern_word(tag, at);
  return at == bytes.size() || std::memcmp(&bytes[at], &last, bytes.size() - at) == 0;
}

}  // namespace rfaas::soak
