#include "rfaaslib/leases/library_file.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <ctime>

#include "common/control/digest.hpp"
#include "rdmalib/os/descriptor.hpp"
#include "rdmalib/os/text.hpp"

namespace rfaas::detail {

std::shared_ptr<const LibraryFile> LibraryReader::read(const std::filesystem::path& path) {
  if (path.empty()) throw Error(ErrorCode::InvalidArgument, "a lease needs a library");
  LibraryFile library{.name = rdmalib::printable(path.native()), .bytes = {}};
  const auto unreadable = [&](const std::string& reason) {
    return Error(ErrorCode::LibraryNotFound,
                 fmt::format("cannot read the library {}: {}", library.name, reason));
  };
  const auto unloadable = [&](const std::string& reason) {
    return Error(ErrorCode::LibraryNotLoadable,
                 fmt::format("cannot load {}: {}", library.name, reason));
  };

  // Without O_NONBLOCK, opening a named pipe would wait for a writer.
  const rdmalib::Descriptor file(::open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
  struct stat status{};
  if (!file || ::fstat(file.get(), &status) != 0) throw unreadable(rdmalib::errno_text(errno));
  if (!S_ISREG(status.st_mode)) throw unreadable("it is not a regular file");
  const auto size = static_cast<std::size_t>(status.st_size);
  if (size == 0) throw unloadable("it is not a shared library: the file is empty");
  if (size > wire::max_library_size) {
    throw unloadable(fmt::format("it has {}, and the limit is {}", rdmalib::format_size(size),
                                 rdmalib::format_size(wire::max_library_size)));
  }

  const Version version{status.st_dev, status.st_ino, status.st_size, status.st_ctim.tv_sec,
                        status.st_ctim.tv_nsec};
  if (const rdmalib::Lock lock(mutex_);
      last_ && version_ == version && last_->name == library.name) {
    return last_;
  }
  // A file's times are coarse, so a file that has just changed may do so again and keep them.
  const bool settled = std::time(nullptr) > status.st_ctim.tv_sec + 1;

  library.bytes.resize(size);
  for (rdmalib::MutableBytes left = library.bytes; !left.empty();) {
    const auto got = ::read(file.get(), left.data(), left.size());
    if (got == 0) throw unreadable("it shrank while it was being read");
    if (got < 0 && errno != EINTR) throw unreadable(rdmalib::errno_text(errno));
    if (got > 0) left = left.subspan(static_cast<std::size_t>(got));
  }
  library.digest = control::sha256(library.bytes);
  auto shared = std::make_shared<const LibraryFile>(std::move(library));
  const rdmalib::Lock lock(mutex_);
  version_ = version;
  last_ = settled ? shared : nullptr;
  return shared;
}

}  // namespace rfaas::detail
