#include "rdmalib/os/text.hpp"

#include <fmt/core.h>

#include <array>
#include <system_error>

namespace rdmalib {

std::string format_size(std::uint64_t bytes) {
  constexpr std::array units{"B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"};
  auto value = static_cast<double>(bytes);
  std::size_t unit = 0;
  for (; value >= 1024; ++unit) value /= 1024;
  return fmt::format("{:.4g} {}", value, units.at(unit));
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

}  // namespace rdmalib
