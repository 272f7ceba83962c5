#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "common/wire/application_messages.hpp"

/// Reads shared libraries as the dynamic loader does, without loading them. Each function throws
/// Error with LibraryNotLoadable for a file that is no shared library or is cut short, which the
/// loader would answer with a crash.
namespace rfaas::loader {

/// ELF's number for the processor that a file is for, and that of this program.
std::uint16_t machine_of(base::Bytes file);
std::uint16_t own_machine();

/// Such as "x86-64".
std::string machine_name(std::uint16_t machine);

struct LibraryInfo {
  wire::Build build{};
  std::vector<std::string> needed{};  ///< The names of its direct dependencies.
  std::string search_path{};          ///< Its RPATH or RUNPATH.
};

LibraryInfo describe(base::Bytes file);

/// The same, but if the linker has given the file no id, a hash of all of it is one.
LibraryInfo identify(base::Bytes file);

struct Symbols {
  std::vector<std::string> functions{};  ///< The unmangled ones that it defines, sorted.
  std::vector<std::string> imports{};    ///< The unmangled names that it leaves to others.
};

Symbols symbols_of(base::Bytes file);

}  // namespace rfaas::loader
