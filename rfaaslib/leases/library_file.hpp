#pragma once

#include <sys/types.h>

#include <filesystem>
#include <memory>
#include <string>
#include <tuple>

#include "common/wire/records.hpp"
#include "rdmalib/os/locks.hpp"

namespace rfaas::detail {

/// A lease keeps its own copy, so a replacement executor runs the same code even if the file has
/// been rebuilt since.
struct LibraryFile {
  std::string name;
  wire::Blob bytes;
  wire::Digest digest{};
};

/// Keeps the library that it read last, since reading and hashing a large one would be most of a
/// lease's start. Thread-safe.
class LibraryReader {
 public:
  /// The file as it is now. Throws Error.
  std::shared_ptr<const LibraryFile> read(const std::filesystem::path& path);

 private:
  /// Device, inode, size, and the seconds and nanoseconds of the inode's last change.
  using Version = std::tuple<dev_t, ino_t, off_t, time_t, long>;

  rdmalib::Mutex mutex_;
  Version version_ RFAAS_GUARDED_BY(mutex_);
  std::shared_ptr<const LibraryFile> last_ RFAAS_GUARDED_BY(mutex_);
};

}  // namespace rfaas::detail
