#pragma once

#include <filesystem>
#include <string>
#include <string_view>

/// From a file as someone saved it to strict JSON. These throw Error with InvalidSettings, and
/// leave it to the caller to name the file.
namespace rfaas::settings {

inline constexpr std::size_t max_file_size = std::size_t{16} << 20;

std::string read_source(const std::filesystem::path& file);

/// From UTF-8, UTF-16 or UTF-32, with or without a byte-order mark, to UTF-8 without one.
std::string to_utf8(std::string_view bytes);

/// Turns comments and trailing commas into spaces, so that all else keeps its line and column.
void blank_extensions(std::string& text);

}  // namespace rfaas::settings
