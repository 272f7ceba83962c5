#include "server/executor_manager/files/folders.hpp"

#include <fmt/core.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdlib>

#include "rfaas/error.hpp"

namespace rfaas::node {

namespace fs = std::filesystem;

fs::path temporary_folder() {
  const std::array<const char*, 4> choices{::secure_getenv("TMPDIR"), "/tmp", "/var/tmp",
                                           "/dev/shm"};
  for (const char* folder : choices) {
    struct statvfs mount{};
    if (folder != nullptr && *folder != '\0' &&
        ::access((fs::path(folder) / ".").c_str(), W_OK) == 0 && ::statvfs(folder, &mount) == 0 &&
        (mount.f_flag & ST_NOEXEC) == 0) {
      return fs::absolute(folder);
    }
  }
  throw Error(ErrorCode::SystemError,
              "none of TMPDIR, /tmp, /var/tmp and /dev/shm can be written and is mounted without "
              "noexec: set TMPDIR to a folder that is");
}

void remove_folder(const fs::path& folder) {
  if (::rmdir(folder.c_str()) == 0 || errno == ENOENT) return;
  std::error_code error;
  if (fs::remove_all(folder, error); !error) return;
  fs::permissions(folder, fs::perms::owner_all, error);
  for (fs::recursive_directory_iterator entry(folder, error), end; !error && entry != end;
       entry.increment(error)) {
    if (fs::is_directory(entry->symlink_status(error))) {
      fs::permissions(entry->path(), fs::perms::owner_all, error);
    }
  }
  fs::remove_all(folder, error);
}

std::string list_files(const fs::path& folder, std::span<const fs::path> except) {
  constexpr std::size_t most_named = 5;
  constexpr std::size_t longest_name = 100;
  std::string names;
  std::size_t count = 0;
  std::error_code error;
  for (fs::recursive_directory_iterator
           entry(folder, fs::directory_options::skip_permission_denied, error),
       end;
       !error && entry != end; entry.increment(error)) {
    if (!fs::is_regular_file(entry->symlink_status(error)) ||
        std::ranges::count(except, entry->path()) > 0 || ++count > most_named) {
      continue;
    }
    names += (count > 1 ? ", " : "") +
             entry->path().lexically_relative(folder).string().substr(0, longest_name);
  }
  return count > most_named ? fmt::format("{} and {} more", names, count - most_named) : names;
}

}  // namespace rfaas::node
