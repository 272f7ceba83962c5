#include "common/settings/address.hpp"

#include <arpa/inet.h>
#include <fmt/core.h>

#include <algorithm>
#include <cctype>
#include <charconv>

#include "base/text.hpp"
#include "common/settings/spelling.hpp"
#include "rfaas/error.hpp"

namespace rfaas::settings {
namespace {

constexpr std::size_t longest_name = 255;

bool is_plain_name(std::string_view text) {
  return !text.empty() && std::ranges::all_of(text, [](unsigned char letter) {
    return std::isalnum(letter) != 0 || letter == '.' || letter == '-' || letter == '_';
  });
}

bool is_ip_address(int family, std::string_view text) {
  in6_addr parsed{};
  return text.find('\0') == std::string_view::npos &&
         ::inet_pton(family, std::string(text).c_str(), &parsed) == 1;
}

}  // namespace

std::string to_string(const Address& address) {
  return base::format_address(address.host, address.port);
}

Address parse_address(std::string_view text) {
  const std::size_t colon = text.rfind(':');
  std::string_view host = text.substr(0, colon);
  const bool bracketed = host.starts_with('[') && host.ends_with(']');
  if (bracketed) host = host.substr(1, host.size() - 2);

  const std::string_view digits = text.substr(colon + 1);
  std::uint16_t port = 0;
  const auto [end, error] = std::from_chars(digits.data(), digits.data() + digits.size(), port);
  if (colon == std::string_view::npos || error != std::errc{} ||
      end != digits.data() + digits.size() || !is_host(host) ||
      (!bracketed && host.find(':') != std::string_view::npos)) {
    throw Error(ErrorCode::InvalidArgument,
                fmt::format("{} is not HOST:PORT, such as node1:10000, 10.0.0.1:10000 or "
                            "[::1]:10000, with a port of at most 65535",
                            shown(text)));
  }
  return {std::string(host), port};
}

bool is_host(std::string_view text) {
  if (text.size() > longest_name) return false;
  if (text.find(':') != std::string_view::npos) {
    const std::size_t zone = text.find('%');
    return is_ip_address(AF_INET6, text.substr(0, zone)) &&
           (zone == std::string_view::npos || is_plain_name(text.substr(zone + 1)));
  }
  if (text.find_first_not_of("0123456789.") == std::string_view::npos) {
    return is_ip_address(AF_INET, text);
  }
  return is_plain_name(text);
}

std::optional<Address> cluster_of_environment() {
  const char* text = ::secure_getenv("RFAAS_RESOURCE_MANAGER");
  if (text == nullptr || *text == '\0') return std::nullopt;
  try {
    return parse_address(text);
  } catch (const Error& error) {
    throw Error(ErrorCode::InvalidSettings,
                fmt::format("$RFAAS_RESOURCE_MANAGER: {}", error.what()));
  }
}

bool is_node_name(std::string_view text) {
  return !text.empty() && text.size() <= longest_name &&
         std::ranges::none_of(text, [](unsigned char letter) { return std::iscntrl(letter) != 0; });
}

}  // namespace rfaas::settings
