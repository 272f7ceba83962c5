#pragma once

#include <filesystem>
#include <string>

#include "common/wire/records.hpp"

namespace rfaas::detail {

/// A lease keeps its own copy, so a replacement executor runs the same code even if the file has
/// been rebuilt since.
struct LibraryFile {
  std::string name;
  wire::Blob bytes;
  wire::Digest digest{};

  /// Throws Error.
  static LibraryFile read(const std::filesystem::path& path);
};

}  // namespace rfaas::detail
