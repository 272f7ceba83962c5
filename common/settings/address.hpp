#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace rfaas::settings {

inline constexpr std::string_view loopback = "127.0.0.1";

struct Address {
  std::string host;  ///< A name, or an IPv4 or IPv6 address without brackets.
  std::uint16_t port = 0;

  bool operator==(const Address&) const = default;
};

/// "host:port", as parse_address reads it.
std::string to_string(const Address& address);

/// Reads "host:port" or "[IPv6]:port". Throws Error with InvalidArgument.
Address parse_address(std::string_view text);

/// The resource manager that $RFAAS_RESOURCE_MANAGER names, unless that is unset or empty. Throws
/// Error with InvalidSettings.
std::optional<Address> cluster_of_environment();

/// Whether it has the form of a host's name or of an IP address. Looks nothing up.
bool is_host(std::string_view text);

/// Whether a node may be called that: 1 to 255 bytes, with no control character.
bool is_node_name(std::string_view text);

}  // namespace rfaas::settings
