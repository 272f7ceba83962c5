#include "base/os/mapping.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <limits>

#include "base/text.hpp"
#include "rdmalib/out_of_memory.hpp"

namespace base {
namespace {

constexpr std::size_t largest_size = std::numeric_limits<std::ptrdiff_t>::max() / 2;

[[noreturn]] void throw_no_room(std::size_t size) {
  rlimit limit{};
  if (::getrlimit(RLIMIT_AS, &limit) == 0 && limit.rlim_cur != RLIM_INFINITY) {
    throw rdmalib::OutOfMemory(
        fmt::format("cannot map {}: the address-space limit is {} (raise it with ulimit -v)",
                    format_size(size), format_size(limit.rlim_cur)));
  }
  throw rdmalib::OutOfMemory(
      fmt::format("cannot map {}: the kernel has no room for it", format_size(size)));
}

}  // namespace

std::size_t page_size() {
  static const auto size = static_cast<std::size_t>(::sysconf(_SC_PAGESIZE));
  return size;
}

Mapping::Mapping(int file, std::size_t size, int protection, int flags) {
  if (size == 0) return;
  if (size > largest_size) throw_no_room(size);
  void* start = ::mmap(nullptr, size, protection, flags, file, 0);
  if (start == MAP_FAILED) {
    if (errno == ENOMEM) throw_no_room(size);
    throw_errno("map memory");
  }
  bytes_ = {static_cast<std::byte*>(start), round_up(size, page_size())};
}

Mapping& Mapping::operator=(Mapping&& other) noexcept {
  Mapping old(std::move(other));
  std::swap(bytes_, old.bytes_);
  return *this;
}

Mapping::~Mapping() {
  if (!bytes_.empty()) ::munmap(bytes_.data(), bytes_.size());
}

Mapping Mapping::anonymous(std::size_t size) {
  return {-1, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE};
}

Mapping Mapping::shared(int file, std::size_t size, int protection) {
  return {file, size, protection, MAP_SHARED};
}

Mapping Mapping::read_only(int file, std::size_t size) {
  return {file, size, PROT_READ, MAP_PRIVATE};
}

// Without O_NONBLOCK, opening a named pipe would wait for a writer.
FileView::FileView(const std::string& path)
    : FileView(own(::open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK), "read " + path).get(),
               path) {}

FileView::FileView(int file, const std::string& path) {
  constexpr std::size_t small = std::size_t{32} << 10;
  struct stat status{};
  if (::fstat(file, &status) != 0) throw_errno("read " + path);
  const auto size = static_cast<std::size_t>(status.st_size);
  if (size > small) {
    mapping_ = Mapping::read_only(file, size);
    bytes_ = mapping_.bytes().first(size);
    return;
  }
  copy_.resize(size);
  const ssize_t got = ::pread(file, copy_.data(), size, 0);
  if (got < 0) throw_errno("read " + path);
  bytes_ = Bytes(copy_).first(static_cast<std::size_t>(got));
}

Descriptor sealed_memory_file(const char* name, std::size_t size) {
  if (size > largest_size) throw_no_room(size);
  Descriptor file = own(::memfd_create(name, MFD_CLOEXEC | MFD_ALLOW_SEALING), "create a memfd");
  if (::ftruncate(file.get(), static_cast<off_t>(size)) != 0) throw_errno("size a memfd");
  if (::fcntl(file.get(), F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW) != 0) {
    throw_errno("seal a memfd");
  }
  return file;
}

std::size_t sealed_size(int file) {
  const int seals = ::fcntl(file, F_GET_SEALS);
  struct stat status{};
  if (seals < 0 || (seals & F_SEAL_SHRINK) == 0 || ::fstat(file, &status) != 0) return 0;
  return static_cast<std::size_t>(status.st_size);
}

}  // namespace base
