#pragma once

#include <fmt/core.h>

#include <cstdint>
#include <string_view>

/// A program's log, on stderr. Thread-safe. An entry is always one line: control characters in it
/// are escaped, so it may quote a user or a peer.
namespace rfaas::log {

enum class Level : std::uint8_t { Debug, Info, Warning, Error };

/// Entries below it are dropped. It starts as Info.
void set_level(Level level);

void write(Level level, fmt::string_view format, fmt::format_args values);

template <class... Values>
void debug(fmt::format_string<const Values&...> format, const Values&... values) {
  write(Level::Debug, format, fmt::make_format_args(values...));
}

template <class... Values>
void info(fmt::format_string<const Values&...> format, const Values&... values) {
  write(Level::Info, format, fmt::make_format_args(values...));
}

template <class... Values>
void warning(fmt::format_string<const Values&...> format, const Values&... values) {
  write(Level::Warning, format, fmt::make_format_args(values...));
}

template <class... Values>
void error(fmt::format_string<const Values&...> format, const Values&... values) {
  write(Level::Error, format, fmt::make_format_args(values...));
}

}  // namespace rfaas::log
