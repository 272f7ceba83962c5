#pragma once

#include <unistd.h>

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <fstream>
#include <span>
#include <string>

#include <rfaas/function.hpp>

// The functions that the helpful and the misbehaving library both have.

using Text = std::span<const char>;
using Room = std::span<char>;

inline std::size_t echo(Text in, Room out) {
  if (in.size() <= out.size()) std::copy(in.begin(), in.end(), out.begin());
  return in.size();
}

inline std::size_t process_id(Text /*in*/, std::span<std::int32_t> out) {
  out[0] = ::getpid();
  return 1;
}

/// The input starts with a path, ended by a zero byte if more follows. Adds a byte to PATH.started,
/// waits until PATH exists, and echoes the input.
inline std::size_t gated(Text in, Room out) {
  const std::string gate(in.begin(), std::ranges::find(in, '\0'));
  std::ofstream(gate + ".started", std::ios::app) << '.';
  while (::access(gate.c_str(), F_OK) != 0) ::usleep(1000);
  return echo(in, out);
}

// NOLINTBEGIN(misc-definitions-in-headers): each library has one source file.
RFAAS_EXPORT(echo);
RFAAS_EXPORT(process_id);
RFAAS_EXPORT(gated);
// NOLINTEND(misc-definitions-in-headers)
