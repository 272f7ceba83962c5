#pragma once

#include <filesystem>
#include <span>

#include "rfaaslib/application/source_file.hpp"

namespace rfaas::detail {

/// A file or folder as it travels.
struct ShippedFile {
  wire::FileEntry entry;
  std::shared_ptr<SourceFile> source{};  ///< Null for a folder.
};

/// Those of LeaseOptions::files and all that is in them, each after its folder. A link counts as
/// what it leads to, which must be among them. The limits are checked before any file is read.
/// Throws Error.
std::vector<ShippedFile> read_data_files(std::span<const std::filesystem::path> roots,
                                         SourceFiles& sources);

}  // namespace rfaas::detail
