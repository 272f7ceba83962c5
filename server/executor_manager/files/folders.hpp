#pragma once

#include <filesystem>
#include <span>
#include <string>

/// The folders that a manager makes for its executors and its cache.
namespace rfaas::node {

/// The first of $TMPDIR, /tmp, /var/tmp and /dev/shm that exists now, can be written, and allows
/// code to be loaded from it. Throws Error if there is none.
std::filesystem::path temporary_folder();

/// Removes it, whatever permissions a function has given to what is in it.
void remove_folder(const std::filesystem::path& folder);

/// Such as "a.txt, out/b.txt and 3 more": the regular files under it. Empty if there are none.
std::string list_files(const std::filesystem::path& folder,
                       std::span<const std::filesystem::path> except);

}  // namespace rfaas::node
