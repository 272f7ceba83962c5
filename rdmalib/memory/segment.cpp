#include "rdmalib/memory/segment.hpp"

#include <fcntl.h>
#include <linux/mman.h>
#include <sys/mman.h>
#include <unistd.h>

#include <optional>
#include <utility>

#include "rdmalib/memory/placement.hpp"

namespace rdmalib {
namespace {

constexpr const char* file_name = "rdmalib-pool";
constexpr int read_write = PROT_READ | PROT_WRITE;

/// Nothing if the system has too few huge pages reserved, or too few on the node.
std::optional<Pages> reserved_huge_pages(std::size_t size, const PoolOptions& options) {
  // memfd_create encodes the page size as mmap does.
  base::Descriptor file(
      ::memfd_create(file_name, MFD_CLOEXEC | MFD_ALLOW_SEALING | MFD_HUGETLB | MAP_HUGE_2MB));
  if (!file || ::ftruncate(file.get(), static_cast<off_t>(size)) != 0 ||
      ::fcntl(file.get(), F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW) != 0) {
    return std::nullopt;
  }
  base::Mapping mapping;
  try {
    mapping = base::Mapping::shared(file.get(), size, read_write);
  } catch (const OutOfMemory&) {
    return std::nullopt;
  }
  if (options.numa_node) bind_pages(mapping.bytes(), *options.numa_node);
  // The kernel reserved them on no node in particular, so a later fault on ours could be SIGBUS.
  if (options.placement != Placement::Leave && populate(mapping.bytes(), true) != 0) {
    return std::nullopt;
  }
  return Pages{.file = std::move(file), .mapping = std::move(mapping), .huge = true};
}

}  // namespace

Pages Pages::make(std::size_t size, const PoolOptions& options) {
  if (options.huge_pages && size % huge_page_size == 0) {
    if (std::optional<Pages> pages = reserved_huge_pages(size, options)) return std::move(*pages);
  }
  base::Descriptor file = base::sealed_memory_file(file_name, size);
  base::Mapping mapping = base::Mapping::shared(file.get(), size, read_write);
  if (options.huge_pages) ::madvise(mapping.data(), size, MADV_HUGEPAGE);
  if (options.numa_node) bind_pages(mapping.bytes(), *options.numa_node);
  if (options.placement == Placement::Touch) touch_pages(mapping.bytes());
  return {.file = std::move(file), .mapping = std::move(mapping)};
}

Segment::Segment(Pages pages, Access access)
    : Area({.bytes = pages.mapping.bytes(), .access = access, .file = pages.file.get()}),
      pages_(std::move(pages)),
      marks_(base::Mapping::anonymous(bytes().size() / granule * sizeof(std::uint32_t))) {
  // Or a peer could seal it against the writes of other peers, and against the release below.
  if (::fcntl(pages_.file.get(), F_ADD_SEALS, F_SEAL_SEAL) != 0) base::throw_errno("seal a memfd");
  ::madvise(marks_.data(), marks_.size(), MADV_NOHUGEPAGE);
}

Segment::~Segment() {
  end_registrations();
  if (inherited()) return;
  // Closing the file would free nothing while a peer or a child still maps it.
  ::fallocate(pages_.file.get(), FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, 0,
              static_cast<off_t>(bytes().size()));
}

bool Segment::claim_header(const std::byte* payload, std::size_t size) {
  const std::size_t offset = base::address_of(payload) - base::address_of(bytes().data());
  if (offset >= bytes().size() || offset % granule != 0) return false;
  const std::atomic_ref mark = mark_of(payload);
  std::uint32_t room = mark.load(std::memory_order_relaxed);
  return room != 0 && (room & claimed) == 0 && size <= room &&
         mark.compare_exchange_strong(room, room | claimed, std::memory_order_acquire);
}

void Segment::release_header(const std::byte* payload) {
  mark_of(payload).fetch_and(~claimed, std::memory_order_release);
}

void Segment::on_refusal() noexcept {
  refused_ = true;
  ++refusal_count;
}

void Segment::stop_sharing() noexcept {
  // A grandchild's mapping is private already, and holds what the child wrote.
  if (std::exchange(private_, true)) return;
  const int flags = MAP_PRIVATE | MAP_FIXED | MAP_NORESERVE;
  if (::mmap(bytes().data(), bytes().size(), read_write, flags, pages_.file.get(), 0) ==
      MAP_FAILED) {
    ::mprotect(bytes().data(), bytes().size(), PROT_READ);
  }
}

}  // namespace rdmalib
