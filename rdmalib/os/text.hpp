#pragma once

#include <chrono>
#include <cstdint>
#include <string>
#include <string_view>

namespace rdmalib {

/// "12 B", "64 MiB", "1.5 GiB".
std::string format_size(std::uint64_t bytes);

/// "250 ms", "1.5 s".
std::string format_duration(std::chrono::duration<double> duration);

/// "host:port", with brackets around an IPv6 address.
std::string format_address(std::string_view host, std::uint16_t port);

/// The system's words for an errno value.
std::string errno_text(int code);

/// Text from a user or a peer, fit for one line of a log: control characters become \xNN.
std::string printable(std::string_view text);

}  // namespace rdmalib
