#pragma once

#include <sys/stat.h>

#include <map>
#include <memory>
#include <optional>
#include <string>

#include "base/os/locks.hpp"
#include "base/os/mapping.hpp"
#include "common/loader/elf.hpp"

namespace rfaas::detail {

/// One version of a file on this machine. Once it has been copied, it stays the same whatever
/// happens to the file. Until then it is held open. Thread-safe. Failures throw std::runtime_error.
class SourceFile {
 public:
  struct Version {
    dev_t device = 0;
    ino_t inode = 0;
    off_t size = 0;
    time_t written = 0;
    long written_ns = 0;
    time_t changed = 0;  ///< The inode's time, which no program can set.
    long changed_ns = 0;
    auto operator<=>(const Version&) const = default;
  };
  static Version version_of(const struct stat& status);

  explicit SourceFile(const std::string& path);

  [[nodiscard]] const Version& version() const { return version_; }
  [[nodiscard]] std::uint64_t size() const { return static_cast<std::uint64_t>(version_.size); }

  /// These make the copy if there is none yet.
  base::Bytes bytes() RFAAS_EXCLUDES(mutex_);
  wire::Digest digest() RFAAS_EXCLUDES(mutex_);

  /// Empty if it is no shared library. A `dependency` gets an id even if its linker gave it none.
  std::optional<loader::LibraryInfo> describe(bool dependency) RFAAS_EXCLUDES(mutex_);

 private:
  void read_into(base::MutableBytes part, std::size_t offset) const;
  void require_unchanged() const;

  base::Descriptor file_;
  Version version_;
  base::Mutex mutex_;
  std::vector<std::byte> small_ RFAAS_GUARDED_BY(mutex_);
  base::Mapping large_ RFAAS_GUARDED_BY(mutex_);
  std::optional<base::Bytes> bytes_ RFAAS_GUARDED_BY(mutex_);
  std::optional<wire::Digest> digest_ RFAAS_GUARDED_BY(mutex_);
  std::optional<loader::LibraryInfo> info_ RFAAS_GUARDED_BY(mutex_);
};

/// The files of one application. Those that an earlier one had are not read and hashed again while
/// they are unchanged.
class SourceFiles {
 public:
  /// `earlier` may be null, and must last until the last `open`.
  explicit SourceFiles(const SourceFiles* earlier) : earlier_(earlier) {}

  /// `status` is the path's, and that of a regular file.
  std::shared_ptr<SourceFile> open(const std::string& path, const struct stat& status);

 private:
  const SourceFiles* earlier_;
  std::map<SourceFile::Version, std::shared_ptr<SourceFile>> unchanging_;
};

}  // namespace rfaas::detail
