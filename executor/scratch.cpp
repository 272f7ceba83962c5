#include "executor/scratch.hpp"

#include <sys/mman.h>

#include <algorithm>
#include <bit>

namespace rfaas::executor {
namespace {

constexpr std::size_t guard_size = std::size_t{64} << 10;

/// At most an eighth more, since it may count against the locked-memory limit.
std::size_t with_headroom(std::size_t size) {
  return rdmalib::round_up(size, std::max(guard_size, std::bit_floor(size) / 8));
}

}  // namespace

void Scratch::grow(std::size_t size) {
  clear();
  const std::size_t capacity = with_headroom(size + 1);
  pages_ = rdmalib::Mapping::anonymous(capacity + guard_size);
  if (::mprotect(pages_.data() + capacity, guard_size, PROT_NONE) != 0) {
    rdmalib::throw_errno("protect the guard behind a buffer");
  }
  capacity_ = capacity;
  if (large()) ::madvise(pages_.data(), capacity, MADV_HUGEPAGE);
}

rdmalib::Piece Scratch::piece(std::size_t size, rdmalib::Connection& connection) {
  if (connection.traits().needs_local_regions &&
      (!region_ || region_->memory().bytes.size() < size)) {
    region_.reset();
    const std::size_t pinned = std::min(with_headroom(size + 1), capacity_);
    region_ = connection.domain().register_memory({pages_.bytes().first(pinned), access_});
  }
  return {pages_.data(), size, region_.get()};
}

void Scratch::clear() {
  region_.reset();
  pages_ = {};
  capacity_ = 0;
}

}  // namespace rfaas::executor
