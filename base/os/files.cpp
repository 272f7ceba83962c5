#include "base/os/files.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <cstdlib>

#include "base/os/descriptor.hpp"

namespace base {
namespace {

namespace fs = std::filesystem;

/// Makes a rename durable, where the file system lets it.
void sync_folder(const fs::path& folder) {
  const Descriptor opened(::open(folder.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  if (opened) ::fsync(opened.get());
}

}  // namespace

void write_file_atomically(const fs::path& file, std::string_view content) {
  const std::string action = "write " + file.string();
  struct stat old{};
  const bool exists = ::stat(file.c_str(), &old) == 0;
  if (exists && !S_ISREG(old.st_mode)) {
    const auto stream = own(::open(file.c_str(), O_WRONLY | O_CLOEXEC), action);
    write_all(stream.get(), std::as_bytes(std::span(content)), action);
    return;
  }

  const fs::path target = exists ? fs::canonical(file) : fs::absolute(file);
  std::uint64_t unique = 0;
  fill_random(std::as_writable_bytes(std::span(&unique, 1)));
  const fs::path draft = target.parent_path() / fmt::format(".rfaas-{:016x}.tmp", unique);
  const Descriptor out =
      own(::open(draft.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666), action);
  try {
    if (exists && ::fchmod(out.get(), old.st_mode & 0777U) != 0) throw_errno(action);
    write_all(out.get(), std::as_bytes(std::span(content)), action);
    if (::fsync(out.get()) != 0 || std::rename(draft.c_str(), target.c_str()) != 0) {
      throw_errno(action);
    }
  } catch (...) {
    ::unlink(draft.c_str());
    throw;
  }
  sync_folder(target.parent_path());
}

fs::path state_folder() {
  const auto folder_in = [](const char* variable) {
    const char* value = std::getenv(variable);
    return value != nullptr && *value == '/' ? fs::path(value) : fs::path();
  };
  fs::path parent = folder_in("XDG_STATE_HOME");
  if (parent.empty() && folder_in("HOME").empty()) {
    throw std::runtime_error("there is no folder for state: set XDG_STATE_HOME or HOME");
  }
  if (parent.empty()) parent = folder_in("HOME") / ".local/state";
  std::error_code ignored;  // The next step reports it.
  fs::create_directories(parent, ignored);
  fs::path folder = parent / "rfaas";
  if (::mkdir(folder.c_str(), 0700) != 0 && errno != EEXIST) {
    throw_errno("make the folder " + folder.string() + " (XDG_STATE_HOME moves it)");
  }
  return folder;
}

}  // namespace base
