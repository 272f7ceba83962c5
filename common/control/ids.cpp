#include "common/control/ids.hpp"

#include <charconv>

#include "base/os/descriptor.hpp"

namespace rfaas::control {

wire::Id random_id() {
  wire::Id id{};
  base::fill_random(id);
  return id;
}

std::string to_hex(base::Bytes bytes) {
  constexpr std::string_view digits = "0123456789abcdef";
  std::string text;
  text.reserve(bytes.size() * 2);
  for (const std::byte byte : bytes) {
    text += digits[std::to_integer<std::size_t>(byte) / 16];
    text += digits[std::to_integer<std::size_t>(byte) % 16];
  }
  return text;
}

bool from_hex(std::string_view text, base::MutableBytes into) {
  if (text.size() != into.size() * 2) return false;
  for (std::size_t i = 0; i < into.size(); ++i) {
    const char* pair = &text[2 * i];
    std::uint8_t value = 0;
    if (std::from_chars(pair, pair + 2, value, 16).ptr != pair + 2) return false;
    into[i] = std::byte{value};
  }
  return true;
}

}  // namespace rfaas::control
