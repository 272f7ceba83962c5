#pragma once

#include <map>
#include <string>
#include <string_view>

/// Where this machine's dynamic loader finds libraries.
namespace rfaas::loader {

/// Paths, by the names that libraries are needed under.
using Locations = std::map<std::string, std::string, std::less<>>;

/// Asks the loader itself, in a process of its own, for all that `library` depends on, directly or
/// not. None of their code runs. What it cannot find has an empty path. Throws std::system_error.
Locations locate_dependencies(const std::string& library, std::string_view library_path);

/// Reads what the loader prints for that.
Locations parse_listing(std::string_view listing);

/// The libraries that this process has loaded, by their files' names.
Locations loaded_libraries();

/// Whether a library belongs to glibc or to a device's driver, and so must match its machine.
bool belongs_to_machine(std::string_view name);

}  // namespace rfaas::loader
