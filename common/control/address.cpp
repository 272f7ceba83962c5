#include "common/control/address.hpp"

#include <fmt/core.h>

#include <charconv>

#include "rdmalib/os/text.hpp"
#include "rfaas/error.hpp"

namespace rfaas::control {

Address parse_address(std::string_view text) {
  const auto invalid = [text](std::string_view why) {
    return Error(ErrorCode::InvalidArgument,
                 fmt::format("'{}' is not an address: {} (write HOST:PORT or [IPv6]:PORT)",
                             rdmalib::printable(text), why));
  };
  const std::size_t colon = text.rfind(':');
  if (colon == std::string_view::npos || text.ends_with(']')) throw invalid("it has no port");

  std::string_view host = text.substr(0, colon);
  if (host.starts_with('[') && host.ends_with(']')) {
    host = host.substr(1, host.size() - 2);
  } else if (host.find(':') != std::string_view::npos) {
    throw invalid("it has more than one colon");
  }
  if (host.empty()) throw invalid("it has no host");
  if (host.find_first_of("[]/ \t") != std::string_view::npos || rdmalib::printable(host) != host) {
    throw invalid("its host is no name or IP address");
  }

  Address address{std::string(host)};
  const char* end = text.data() + text.size();
  const auto parsed = std::from_chars(text.data() + colon + 1, end, address.port);
  if (parsed.ec != std::errc{} || parsed.ptr != end) throw invalid("a port is from 0 to 65535");
  return address;
}

}  // namespace rfaas::control
