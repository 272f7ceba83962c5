#include "rdmalib/pin.hpp"

#include <fmt/core.h>
#include <sys/mman.h>

#include <cerrno>
#include <stdexcept>

#include "base/os/mapping.hpp"
#include "base/text.hpp"
#include "rdmalib/memory/implied_access.hpp"
#include "rdmalib/memory/listing.hpp"
#include "rdmalib/memory/placement.hpp"

namespace rdmalib {
namespace {

class PinnedArea final : public Area {
 public:
  explicit PinnedArea(const Memory& memory) : Area(memory) {}
};

[[noreturn]] void refuse(const void* start, std::size_t size, std::string_view reason) {
  throw std::invalid_argument(
      fmt::format("cannot pin {} at {}: {}", base::format_size(size), start, reason));
}

/// Finds out now what would otherwise fail, or crash, in the middle of a transfer.
void check_pages(std::byte* start, std::size_t size, bool writable) {
  if (!base::fits(base::address_of(start), size, UINTPTR_MAX - base::page_size())) {
    refuse(start, size, "it runs past the end of the address space");
  }
  const std::size_t lead = base::address_of(start) % base::page_size();
  if (start == nullptr || ::msync(start - lead, lead + size, MS_ASYNC) != 0) {
    refuse(start, size, "not all of it is mapped");
  }
  const base::MutableBytes pages(start - lead, lead + size);
  int error = populate(pages, writable);
  if (error == ENOSYS) error = probe_pages(pages, writable);
  if (error == 0) return;
  if (error == ENOMEM) {
    throw OutOfMemory(fmt::format("cannot pin {}: the kernel has no room for its pages",
                                  base::format_size(size)));
  }
  if (error != EINVAL) refuse(start, size, "not all of it has pages, as past the end of a file");
  refuse(start, size,
         writable ? "not all of it is writable (to send it, ask for LocalRead | RemoteRead)"
                  : "not all of it is readable");
}

}  // namespace

class detail::PinState : public Listing {
 public:
  explicit PinState(const Memory& memory)
      : Listing(std::make_shared<PinnedArea>(memory), Kind::Pin) {}
};

Pin::Pin() noexcept = default;

Pin::Pin(const void* start, std::size_t size, Access access) {
  if (size == 0) return;
  // Whether it may be written is for `access` to say.
  auto* first = static_cast<std::byte*>(const_cast<void*>(start));
  access = with_implied(access);
  check_pages(first, size, allows(access, Access::LocalWrite));
  state_ = std::make_unique<detail::PinState>(Memory{.bytes = {first, size}, .access = access});
}

Pin::Pin(Pin&& other) noexcept = default;
Pin& Pin::operator=(Pin&& other) noexcept = default;
Pin::~Pin() = default;

std::span<const std::byte> Pin::bytes() const {
  return state_ ? state_->area()->memory().bytes : base::MutableBytes{};
}

}  // namespace rdmalib
