#include "rfaaslib/application/dependencies.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cstdlib>
#include <set>
#include <sstream>

#include "common/loader/search.hpp"

namespace rfaas::detail {
namespace {

bool is_in_system_folder(std::string_view path) {
  return std::ranges::any_of(std::array{"/lib/", "/lib64/", "/usr/lib/", "/usr/lib64/"},
                             [&](const char* folder) { return path.starts_with(folder); });
}

/// To ask the loader takes longer than the rest of a cold start. The usual library names no folders
/// and needs only the system's C++ runtime, and then this process shows where that is.
loader::Locations locate(const std::string& path, const loader::LibraryInfo& library) {
  const char* const variable = ::secure_getenv("LD_LIBRARY_PATH");
  const std::string_view library_path = variable != nullptr ? variable : "";
  loader::Locations loaded = loader::loaded_libraries();
  const auto is_known = [&](const std::string& name) {
    return loader::belongs_to_machine(name) ||
           (library_path.empty() && library.search_path.empty() && loaded.contains(name) &&
            is_in_system_folder(loaded.at(name)));
  };
  if (std::ranges::all_of(library.needed, is_known)) return loaded;
  return loader::locate_dependencies(path, library_path);
}

/// Those of the library's search path that start with $ORIGIN.
std::vector<std::filesystem::path> folders_by_origin(const std::filesystem::path& path,
                                                     const loader::LibraryInfo& library) {
  std::vector<std::filesystem::path> folders;
  std::istringstream entries(library.search_path);
  for (std::string entry; std::getline(entries, entry, ':');) {
    for (const std::string_view origin : {"$ORIGIN", "${ORIGIN}"}) {
      if (!entry.starts_with(origin)) continue;
      folders.emplace_back(absolute(path).parent_path().native() + entry.substr(origin.size()));
    }
  }
  return folders;
}

}  // namespace

std::vector<FoundDependency> find_dependencies(const std::filesystem::path& path,
                                               const loader::LibraryInfo& library,
                                               SourceFiles& sources) {
  std::vector<FoundDependency> found;
  if (std::ranges::all_of(library.needed, loader::belongs_to_machine)) return found;
  const loader::Locations locations = locate(path, library);
  const std::vector<std::filesystem::path> own_folders = folders_by_origin(path, library);

  std::vector<std::string> names = library.needed;
  std::set<std::string> seen;
  for (std::size_t next = 0; next < names.size(); ++next) {
    const std::string name = names[next];
    const auto location = locations.find(name);
    struct stat status{};
    if (!seen.insert(name).second || loader::belongs_to_machine(name) ||
        location == locations.end() || location->second == path ||
        ::stat(location->second.c_str(), &status) != 0) {
      continue;
    }
    const std::string place = std::filesystem::absolute(location->second);
    std::shared_ptr<SourceFile> source = sources.open(place, status);
    const auto info = source->describe(true);
    if (!info) continue;
    if (found.size() == wire::max_dependencies) {
      throw std::runtime_error(fmt::format("it has more than {} dependencies", found.size()));
    }
    names.insert(names.end(), info->needed.begin(), info->needed.end());
    const auto holds_it = [&](const std::filesystem::path& folder) {
      std::error_code absent;
      return equivalent(folder, std::filesystem::path(place).parent_path(), absent);
    };
    found.push_back({.description = {.name = name, .client_path = place, .build = info->build},
                     .source = std::move(source),
                     .is_systems = is_in_system_folder(place),
                     .is_by_origin = std::ranges::any_of(own_folders, holds_it)});
  }
  return found;
}

}  // namespace rfaas::detail
