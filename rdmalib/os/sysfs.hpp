#pragma once

#include <cstdint>
#include <filesystem>
#include <set>
#include <string>
#include <string_view>
#include <vector>

/// Reading the kernel's small files. What is missing or unreadable counts as empty.
namespace rdmalib::sysfs {

std::string first_line(const std::filesystem::path& file);

/// "ACTIVE" from a file that holds "4: ACTIVE", and all of a line that has no such number.
std::string value_in(const std::filesystem::path& file);

std::set<std::filesystem::path> children(const std::filesystem::path& folder);

/// Reads "0-3,8", up to the first mistake.
std::vector<std::uint32_t> parse_cpu_list(std::string_view text);

/// As many as Linux can be built for.
inline constexpr std::size_t max_cpus = 8192;

}  // namespace rdmalib::sysfs
