#pragma once

#include <filesystem>

#include "rfaaslib/application/source_file.hpp"

namespace rfaas::detail {

struct FoundDependency {
  wire::Dependency description;
  std::shared_ptr<SourceFile> source;
  bool is_systems = false;    ///< It lies in one of the system's folders.
  bool is_by_origin = false;  ///< It was found from the library's own place, so no node has it.
};

/// What this machine's loader would load with a library, given by its absolute path, each after one
/// that needs it. What belongs to a machine is left out, and so is what cannot be found or read.
std::vector<FoundDependency> find_dependencies(const std::filesystem::path& path,
                                               const loader::LibraryInfo& library,
                                               SourceFiles& sources);

}  // namespace rfaas::detail
