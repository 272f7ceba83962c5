#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

/// Small text files that only their owner may read or write. Failures throw Error with
/// InvalidSettings.
namespace rfaas::control {

/// The words of each line that is neither blank nor a comment.
using Lines = std::vector<std::vector<std::string>>;

/// Accepts CRLF and a byte-order mark.
Lines split_lines(std::string_view text);

/// Nothing if there is no such file. Refuses one that others may read or write.
std::optional<std::string> read_secret_file(const std::filesystem::path& file);

enum class IfPresent : bool { Keep, Replace };

/// The file appears whole or not at all, on NFS too. False if an existing one was kept.
bool write_secret_file(const std::filesystem::path& file, std::string_view text, IfPresent rule);

}  // namespace rfaas::control
