#include "base/text.hpp"

#include <fmt/core.h>

#include <array>
#include <charconv>
#include <limits>
#include <optional>
#include <stdexcept>
#include <system_error>

namespace base {
namespace {

/// The power of two that a unit stands for.
std::optional<unsigned> unit_shift(std::string_view text) {
  std::string unit(text);
  for (char& letter : unit) {
    if (letter >= 'A' && letter <= 'Z') letter = static_cast<char>(letter - 'A' + 'a');
  }
  if (unit.empty() || unit == "b") return 0;
  const std::size_t rank = std::string_view("kmgt").find(unit.front());
  const std::string ending = unit.substr(1);
  if (rank == std::string_view::npos || (!ending.empty() && ending != "b" && ending != "ib")) {
    return std::nullopt;
  }
  return 10 * (static_cast<unsigned>(rank) + 1);
}

}  // namespace

std::string format_size(std::uint64_t bytes) {
  constexpr std::array units{"B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"};
  auto value = static_cast<double>(bytes);
  std::size_t unit = 0;
  for (; value >= 1024; ++unit) value /= 1024;
  return fmt::format("{:.4g} {}", value, units.at(unit));
}

std::uint64_t parse_size(std::string_view text) {
  const bool hexadecimal = text.starts_with("0x") || text.starts_with("0X");
  const char* end = text.data() + text.size();
  std::uint64_t number = 0;
  const auto [rest, error] =
      std::from_chars(text.data() + (hexadecimal ? 2 : 0), end, number, hexadecimal ? 16 : 10);
  std::string_view unit(rest, end);
  if (unit.size() > 1 && unit.front() == ' ') unit.remove_prefix(1);
  const std::optional<unsigned> shift = unit_shift(unit);
  if (error == std::errc::invalid_argument || !shift || (hexadecimal && !unit.empty())) {
    throw std::invalid_argument(
        fmt::format("'{}' is not a size: write one like 4095, 0xFFF, 4k or 1MiB", printable(text)));
  }
  if (error != std::errc{} || number > std::numeric_limits<std::uint64_t>::max() >> *shift) {
    throw std::invalid_argument(
        fmt::format("the size '{}' is too large: it must be below 16 EiB", printable(text)));
  }
  return number << *shift;
}

std::string format_duration(std::chrono::duration<double> duration) {
  const double seconds = duration.count();
  return seconds < 1 ? fmt::format("{:.4g} ms", seconds * 1000) : fmt::format("{:.6g} s", seconds);
}

std::string format_address(std::string_view host, std::uint16_t port) {
  if (host.find(':') != std::string_view::npos) return fmt::format("[{}]:{}", host, port);
  return fmt::format("{}:{}", host, port);
}

std::string errno_text(int code) { return std::generic_category().message(code); }

std::string printable(std::string_view text) {
  std::string result;
  result.reserve(text.size());
  for (const char letter : text) {
    const auto code = static_cast<unsigned char>(letter);
    if ((code < 0x20 && letter != '\t') || code == 0x7F) {
      result += fmt::format("\\x{:02x}", code);
    } else {
      result += letter;
    }
  }
  return result;
}

std::string prefix_lines(std::string_view text, std::string_view prefix) {
  std::string all;
  while (!text.empty()) {
    const std::string_view line = text.substr(0, text.find('\n'));
    text.remove_prefix(std::min(line.size() + 1, text.size()));
    all.append(prefix).append(printable(line));
  }
  return all;
}

}  // namespace base
