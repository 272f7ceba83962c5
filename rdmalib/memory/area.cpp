#include "rdmalib/memory/area.hpp"

#include "rdmalib/out_of_memory.hpp"

namespace rdmalib {

struct Area::Registration {
  std::uint64_t domain = 0;
  std::unique_ptr<Region> region;
  Registration* older = nullptr;
};

Area::Area(const Memory& memory) : memory_(memory) {}

Area::~Area() { end_registrations(); }

const Region* Area::region_in(Domain& domain) {
  if (const Registration* known = registration_in(domain)) return known->region.get();
  const base::Lock lock(registering_);
  if (const Registration* known = registration_in(domain)) return known->region.get();

  auto made = std::make_unique<Registration>();
  made->domain = domain.id();
  try {
    made->region = domain.register_memory(memory_);
  } catch (const OutOfMemory&) {
    on_refusal();
    throw;
  }
  made->older = newest_.load(std::memory_order_relaxed);
  const Region* region = made->region.get();
  if (region != nullptr) ++region_count_;
  newest_.store(made.release(), std::memory_order_release);
  return region;
}

std::optional<const Region*> Area::known_region_in(const Domain& domain) const {
  const Registration* known = registration_in(domain);
  return known != nullptr ? std::optional<const Region*>(known->region.get()) : std::nullopt;
}

bool Area::claim_header(const std::byte* /*payload*/, std::size_t /*size*/) { return false; }

void Area::release_header(const std::byte* /*payload*/) {}

void Area::end_registrations() noexcept {
  // A child shares its parent's device and sockets, so ending a region there would end it for the
  // parent too. It keeps them instead, where a leak checker still sees them.
  static std::atomic<Registration*> kept_for_parent{nullptr};

  Registration* next = newest_.exchange(nullptr);
  while (next != nullptr) {
    std::unique_ptr<Registration> registration(next);
    next = registration->older;
    if (inherited()) {
      Registration* kept = registration.release();
      kept->older = kept_for_parent.exchange(kept);
    }
  }
}

const Area::Registration* Area::registration_in(const Domain& domain) const {
  const Registration* registration = newest_.load(std::memory_order_acquire);
  while (registration != nullptr && registration->domain != domain.id()) {
    registration = registration->older;
  }
  return registration;
}

}  // namespace rdmalib
