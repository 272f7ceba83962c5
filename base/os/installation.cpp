#include "base/os/installation.hpp"

#include <dlfcn.h>
#include <link.h>

#include <array>
#include <climits>

namespace base {
namespace {

namespace fs = std::filesystem;

/// Empty if this code is part of the program itself.
fs::path own_library() {
  static const char marker = 0;
  Dl_info info{};
  void* handle = nullptr;
  if (::dladdr1(&marker, &info, &handle, RTLD_DL_LINKMAP) == 0) return {};
  const fs::path name = static_cast<const link_map*>(handle)->l_name;
  // The name may be relative to a working directory that the program has since left.
  std::array<char, PATH_MAX> origin{};
  if (name.empty() || ::dlinfo(handle, RTLD_DI_ORIGIN, origin.data()) != 0) return {};
  return fs::weakly_canonical(origin.data() / name.filename());
}

}  // namespace

fs::path installation_root() {
  const fs::path library = own_library();
  const fs::path folder =
      (library.empty() ? fs::read_symlink("/proc/self/exe") : library).parent_path();
  const bool in_libexec =
      folder.filename() == "rfaas" && folder.parent_path().filename() == "libexec";
  const char* const way_up = in_libexec        ? "../.."
                             : library.empty() ? ".."
                                               : RFAAS_ROOT_FROM_LIBRARY;
  fs::path root = fs::weakly_canonical(folder / way_up);
  // A file copied to /tmp/mine must not run whatever somebody else has put in /tmp/bin.
  const bool public_folder =
      (fs::status(root).permissions() & fs::perms::sticky_bit) != fs::perms::none;
  return public_folder ? folder : root;
}

}  // namespace base
