#include "executor/scratch.hpp"

#include <sys/mman.h>

#include <algorithm>
#include <bit>

namespace rfaas::executor {
namespace {

constexpr std::size_t guard_size = std::size_t{64} << 10;

/// At most an eighth more, since it may count against the locked-memory limit.
std::size_t with_headroom(std::size_t size) {
  return base::round_up(size, std::max(guard_size, std::bit_floor(size) / 8));
}

}  // namespace

void Scratch::grow(std::size_t size) {
  clear();
  // Huge pages take a tenth off a large transfer, and only aligned ranges can have them.
  const bool huge = size >= padding_ + huge_page_size / 4;
  const std::size_t step = huge ? huge_page_size : guard_size;
  const std::size_t capacity = base::round_up(with_headroom(size + 1), step);
  pages_ = base::Mapping::anonymous(capacity + guard_size + (huge ? step : 0));
  const std::uintptr_t start = base::address_of(pages_.data());
  std::byte* const data = pages_.data() + (huge ? base::round_up(start, step) - start : 0);
  if (::mprotect(data + capacity, guard_size, PROT_NONE) != 0) {
    base::throw_errno("protect the guard behind a buffer");
  }
  if (huge) ::madvise(data, capacity, MADV_HUGEPAGE);
  bytes_ = {data, capacity};
}

base::Bytes Scratch::guard() const { return {bytes_.data() + bytes_.size(), guard_size}; }

rdmalib::Piece Scratch::piece(std::size_t size, rdmalib::Connection& connection) {
  if (connection.traits().needs_local_regions &&
      (!region_ || region_->memory().bytes.size() < size)) {
    region_.reset();
    const std::size_t pinned = std::min(with_headroom(size + 1), bytes_.size());
    region_ = connection.domain().register_memory({bytes_.first(pinned), access_});
  }
  return {bytes_.data(), size, region_.get()};
}

void Scratch::clear() {
  region_.reset();
  pages_ = {};
  bytes_ = {};
}

}  // namespace rfaas::executor
