#include "server/executor_manager/files/installer.hpp"

#include <sys/stat.h>
#include <unistd.h>

namespace rfaas::node {

namespace fs = std::filesystem;

Installer::Installer(ShareFiles& files, std::string library, fs::path folder)
    : files_(files),
      library_(std::move(library)),
      folder_(std::move(folder)),
      next_(files.entries().begin()) {}

Installer::Progress Installer::step() {
  constexpr int per_step = 256;
  for (int count = 0; count < per_step; ++count) {
    if (next_ != files_.entries().end()) {
      if (!install((next_++)->second)) return Progress::FilesLost;
    } else if (!writable_.empty()) {
      ::chmod(writable_.back().c_str(), 0555);
      writable_.pop_back();
    } else {
      return Progress::Done;
    }
  }
  return Progress::Unfinished;
}

bool Installer::install(const wire::FileEntry& entry) {
  const fs::path path = folder_ / entry.path;
  const auto fail = [this] {
    base::throw_errno("give an executor its files in " + folder_.parent_path().string());
  };
  if (entry.kind == wire::FileKind::Folder) {
    if (::mkdir(path.c_str(), 0755) != 0) fail();
    if (entry.path.starts_with(wire::data_folder)) writable_.push_back(path);
    return true;
  }
  const FileCache::File file = files_.use(entry, entry.path == library_);
  if (!file) return false;
  if (::link(file->path().c_str(), path.c_str()) == 0) return true;
  if (errno == ENOENT) return false;
  // A file can have only so many links, and on some file systems none.
  if (errno != EMLINK && errno != EXDEV && errno != EPERM) fail();
  fs::copy_file(file->path(), path);
  return true;
}

}  // namespace rfaas::node
