#pragma once

#include <filesystem>

namespace base {

/// The folder that holds bin/ and libexec/rfaas/: an install's prefix, wherever it has been moved,
/// or the build folder. It is found from the file that this code was linked into.
std::filesystem::path installation_root();

}  // namespace base
