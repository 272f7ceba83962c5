#pragma once

#include <cstdint>
#include <filesystem>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace rfaas::settings {

inline constexpr std::uint32_t max_node_cores = 65'536;
inline constexpr std::uint64_t max_memory_mib = std::uint64_t{1} << 32;

/// Where an executor manager listens, and what it lends.
struct ExecutorEntry {
  std::string node;
  std::string address;
  std::uint16_t port = 0;
  std::uint32_t cores = 0;
  std::uint64_t memory_mib = 0;

  bool operator==(const ExecutorEntry&) const = default;
};

/// No two entries have the same name, or the same address and port. An empty address reads as
/// loopback. Throws Error with InvalidSettings.
std::vector<ExecutorEntry> load_executors_database(const std::filesystem::path& file);

/// The text of a file that holds them.
std::string format_executors_database(std::span<const ExecutorEntry> entries);

/// One entry, from the body of the resource manager's `POST /add`. Throws as the loader does.
ExecutorEntry parse_added_node(std::string node, std::string_view body);

}  // namespace rfaas::settings
