#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace rfaas::control {

struct Address {
  std::string host;  ///< A name or an IP address, without brackets.
  std::uint16_t port = 0;
};

/// Reads "host:port" or "[IPv6]:port". Throws Error with InvalidArgument.
Address parse_address(std::string_view text);

}  // namespace rfaas::control
