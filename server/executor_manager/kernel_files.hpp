#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>

/// The small text files of /proc, /sys and cgroups.
namespace rfaas::node {

/// Empty if it cannot be read.
std::string read_text(const std::filesystem::path& file);

/// The file must exist. False if the kernel refuses.
bool write_text(const std::filesystem::path& file, std::string_view text);

/// The number that `text` starts with, blanks aside.
std::optional<std::uint64_t> leading_number(std::string_view text);

/// The rest of the first line that starts with `label`, or nothing.
std::string_view line_after(std::string_view text, std::string_view label);

/// The number there, or 0.
std::uint64_t number_after(std::string_view text, std::string_view label);

}  // namespace rfaas::node
