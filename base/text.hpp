#pragma once

#include <chrono>
#include <cstdint>
#include <string>
#include <string_view>

namespace base {

/// "12 B", "64 MiB", "1.5 GiB".
std::string format_size(std::uint64_t bytes);

/// Reads "4095", "0xFFF", "4k" or "1MiB". The units are B, K, M, G and T in either case, and those
/// after B may end in "B" or "iB": all are powers of 1024. Hexadecimal takes no unit.
/// Throws std::invalid_argument for anything else, and for a size that does not fit in 64 bits.
std::uint64_t parse_size(std::string_view text);

/// "250 ms", "1.5 s".
std::string format_duration(std::chrono::duration<double> duration);

/// "host:port", with brackets around an IPv6 address.
std::string format_address(std::string_view host, std::uint16_t port);

/// The system's words for an errno value.
std::string errno_text(int code);

/// Text from a user or a peer, fit for one line of a log: control characters become \xNN.
std::string printable(std::string_view text);

/// Each line of such text, made printable, behind `prefix` and with no line break of its own.
std::string prefix_lines(std::string_view text, std::string_view prefix);

}  // namespace base
