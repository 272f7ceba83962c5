#pragma once

#include <filesystem>
#include <string_view>

namespace base {

/// Replaces `file`, so that a reader, also after a crash, finds all of the old content or all of
/// the new. A symbolic link is followed, and an existing file keeps its permissions. A pipe or a
/// device, such as /dev/stdout, is simply written to. Throws std::system_error.
void write_file_atomically(const std::filesystem::path& file, std::string_view content);

/// The folder rfaas in $XDG_STATE_HOME, or else in ~/.local/state, made private if it is new.
/// Throws std::runtime_error.
std::filesystem::path state_folder();

}  // namespace base
