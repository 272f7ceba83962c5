#include "common/control/ids.hpp"

#include <fmt/ranges.h>

#include <charconv>

#include "base/os/descriptor.hpp"

namespace rfaas::control {

wire::Id random_id() {
  wire::Id id{};
  base::fill_random(id);
  return id;
}

std::string to_hex(base::Bytes bytes) {
  return fmt::format(
      "{:02x}",
      fmt::join(std::span(reinterpret_cast<const std::uint8_t*>(bytes.data()), bytes.size()), ""));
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
