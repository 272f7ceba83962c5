#pragma once

#include <filesystem>
#include <span>
#include <string>

namespace example {

/// Throws std::system_error, which names the file and the cause.
std::string read_file(const std::filesystem::path& file);

/// Gives nothing for a file that cannot be read, and puts the cause in `failure`.
std::string try_to_read(const std::filesystem::path& file, std::string& failure);

/// The file appears whole or not at all. Throws as `read_file` does.
void write_file(const std::filesystem::path& file, std::span<const char> content);

}  // namespace example
