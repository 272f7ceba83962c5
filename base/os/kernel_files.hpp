#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

/// The small text files of /proc, /sys and cgroups. What is missing or unreadable counts as empty.
namespace base {

std::string read_text(const std::filesystem::path& file);

/// The file must exist. False if the kernel refuses.
bool write_text(const std::filesystem::path& file, std::string_view text);

/// The number that `text` starts with, blanks aside.
std::optional<std::uint64_t> leading_number(std::string_view text);

/// The rest of the first line that starts with `label`, or nothing.
std::string_view line_after(std::string_view text, std::string_view label);

/// The number there, or 0.
std::uint64_t number_after(std::string_view text, std::string_view label);

std::string first_line(const std::filesystem::path& file);

/// "ACTIVE" from a file that holds "4: ACTIVE", and all of a line that has no such number.
std::string value_in(const std::filesystem::path& file);

std::set<std::filesystem::path> children(const std::filesystem::path& folder);

/// Reads "0-3,8", up to the first mistake.
std::vector<std::uint32_t> parse_cpu_list(std::string_view text);

/// As many as Linux can be built for.
inline constexpr std::size_t max_cpus = 8192;

}  // namespace base
