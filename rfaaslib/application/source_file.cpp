#include "rfaaslib/application/source_file.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <ctime>
#include <future>

#include "base/os/signals.hpp"
#include "base/text.hpp"
#include "common/control/digest.hpp"

namespace rfaas::detail {
namespace {

/// A larger file is read and hashed in parts of this size, by several threads.
constexpr std::size_t part_size = std::size_t{4} << 20;

/// Calls `work` with the offset and size of each part.
template <class Work>
void for_each_part(std::size_t size, Work work) {
  std::atomic<std::size_t> next{0};
  const auto take_parts = [&] {
    for (std::size_t at = 0; (at = next.fetch_add(part_size)) < size;) {
      work(at, std::min(part_size, size - at));
    }
  };
  std::vector<std::future<void>> helpers;
  if (size > part_size) {
    const base::BlockedSignals blocked;
    helpers.resize(std::min<std::size_t>(size / part_size, 3));
    for (auto& helper : helpers) {
      helper = std::async(std::launch::async | std::launch::deferred, take_parts);
    }
  }
  take_parts();
  for (auto& helper : helpers) helper.get();
}

SourceFile::Version version_now(const base::Descriptor& file) {
  struct stat status{};
  if (!file || ::fstat(file.get(), &status) != 0) {
    throw std::runtime_error(base::errno_text(errno));
  }
  if (!S_ISREG(status.st_mode)) throw std::runtime_error("it is not a regular file");
  return SourceFile::version_of(status);
}

}  // namespace

SourceFile::Version SourceFile::version_of(const struct stat& status) {
  return {status.st_dev,         status.st_ino,          status.st_size,
          status.st_mtim.tv_sec, status.st_mtim.tv_nsec, status.st_ctim.tv_sec,
          status.st_ctim.tv_nsec};
}

// Without O_NONBLOCK, opening a named pipe would wait for a writer.
SourceFile::SourceFile(const std::string& path)
    : file_(::open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK)),
      version_(version_now(file_)) {}

void SourceFile::read_into(base::MutableBytes part, std::size_t offset) const {
  while (!part.empty()) {
    const auto got = ::pread(file_.get(), part.data(), part.size(), static_cast<off_t>(offset));
    if (got < 0 && errno == EINTR) continue;
    if (got < 0) throw std::runtime_error(base::errno_text(errno));
    if (got == 0) return;  // It has shrunk, which its version shows.
    part = part.subspan(static_cast<std::size_t>(got));
    offset += static_cast<std::size_t>(got);
  }
}

/// To unlink a file changes its inode, but not its content.
void SourceFile::require_unchanged() const {
  const Version now = version_now(file_);
  if (std::tie(now.size, now.written, now.written_ns) !=
      std::tie(version_.size, version_.written, version_.written_ns)) {
    throw std::runtime_error("it has been overwritten since the lease began");
  }
}

base::Bytes SourceFile::bytes() {
  const base::Lock lock(mutex_);
  if (bytes_) return *bytes_;
  if (size() < part_size) {
    small_.resize(size());
  } else {
    large_ = base::Mapping::anonymous(size());
    ::madvise(large_.data(), large_.size(), MADV_HUGEPAGE);
  }
  const base::MutableBytes copy(size() < part_size ? small_.data() : large_.data(), size());
  for_each_part(size(),
                [&](std::size_t at, std::size_t size) { read_into(copy.subspan(at, size), at); });
  require_unchanged();
  file_ = {};
  return bytes_.emplace(copy);
}

wire::Digest SourceFile::digest() {
  const base::Bytes all = bytes();
  const base::Lock lock(mutex_);
  if (digest_) return *digest_;
  if (all.size() <= part_size) return digest_.emplace(control::sha256(all));
  std::vector<wire::Digest> parts((all.size() + part_size - 1) / part_size);
  for_each_part(all.size(), [&](std::size_t at, std::size_t size) {
    parts[at / part_size] = control::sha256(all.subspan(at, size));
  });
  return digest_.emplace(control::sha256(std::as_bytes(std::span(parts))));
}

std::optional<loader::LibraryInfo> SourceFile::describe(bool dependency) {
  const base::Lock lock(mutex_);
  if (info_ && (!dependency || !info_->build.id.empty())) return info_;
  const auto read = dependency ? loader::identify : loader::describe;
  try {
    info_ = bytes_ ? read(*bytes_) : read(base::FileView(file_.get(), "it").bytes());
  } catch (const Error&) {
    // The node says what is wrong with it.
  }
  return info_;
}

std::shared_ptr<SourceFile> SourceFiles::open(const std::string& path, const struct stat& status) {
  const SourceFile::Version version = SourceFile::version_of(status);
  for (const SourceFiles* files : {static_cast<const SourceFiles*>(this), earlier_}) {
    if (files == nullptr) continue;
    const auto known = files->unchanging_.find(version);
    if (known != files->unchanging_.end()) return unchanging_[version] = known->second;
  }
  auto file = std::make_shared<SourceFile>(path);
  // A file's times are coarse, so a file that has just changed may do so again and keep them.
  if (std::time(nullptr) > file->version().changed + 1) unchanging_[file->version()] = file;
  return file;
}

}  // namespace rfaas::detail
