#pragma once

#include <string>
#include <vector>

#include "rdmalib/os/bytes.hpp"

namespace rfaas::executor {

/// The unmangled names of the functions that a shared library itself defines and exports, sorted.
/// Throws Error with LibraryNotLoadable if the file is no shared library for this machine, or is
/// cut short, which the loader would answer with a crash.
std::vector<std::string> exported_functions(rdmalib::Bytes file);

}  // namespace rfaas::executor
