#include "rdmalib/transport/socket/keyed_domain.hpp"

#include <fmt/core.h>

#include <typeinfo>

#include "rdmalib/out_of_memory.hpp"

namespace rdmalib {
namespace {

/// Keeps the memory's alignment, and tells a peer nothing else of where it is. Never 0.
std::uint64_t first_address(const Memory& memory) {
  constexpr std::uint64_t alignment = 4096;
  return alignment + base::address_of(memory.bytes.data()) % alignment;
}

}  // namespace

Registration::Registration(const Memory& memory, std::uint64_t key)
    : memory_(memory), grant_{{first_address(memory), key}, memory.bytes.size(), memory.access} {}

Registration::Hold Registration::hold() {
  // The first look keeps a stream of holds from starving revoke().
  if (revoked_) return {};
  Hold held(in_use_);
  if (revoked_) return {};
  return held;
}

void Registration::revoke() {
  revoked_ = true;
  const std::lock_guard wait_for_holds(in_use_);
}

class KeyedDomain::KeyedRegion final : public Region {
 public:
  KeyedRegion(std::shared_ptr<KeyedDomain> domain, const Memory& memory)
      : Region(memory),
        domain_(std::move(domain)),
        registration_(std::make_shared<Registration>(memory, domain_->take_key())) {}

  ~KeyedRegion() override {
    if (domain_->inherited()) return;
    registration_->revoke();
    domain_->give_back(registration_->grant().start.key);
  }

  [[nodiscard]] const KeyedDomain* domain() const { return domain_.get(); }
  [[nodiscard]] const std::shared_ptr<Registration>& registration() const { return registration_; }

 private:
  std::shared_ptr<KeyedDomain> domain_;
  std::shared_ptr<Registration> registration_;
};

std::unique_ptr<Region> KeyedDomain::register_memory(const Memory& memory) {
  return std::make_unique<KeyedRegion>(std::static_pointer_cast<KeyedDomain>(shared_from_this()),
                                       memory);
}

const std::shared_ptr<Registration>& KeyedDomain::registration_of(const Region& region) const {
  if (typeid(region) == typeid(KeyedRegion)) {
    const auto& keyed = static_cast<const KeyedRegion&>(region);
    if (keyed.domain() == this) return keyed.registration();
  }
  throw std::invalid_argument("the region is registered in another domain than the connection's");
}

std::uint64_t KeyedDomain::take_key() {
  const base::Lock lock(mutex_);
  if (free_indexes_.empty()) {
    if (indexes_ == max_regions_) {
      throw OutOfMemory(fmt::format(
          "cannot register memory: the limit is {} regions at once (use fewer, larger ones)",
          max_regions_));
    }
    // With room for every index, giving one back cannot fail.
    free_indexes_.reserve(std::bit_ceil(indexes_ + 1));
    free_indexes_.push_back(indexes_++);
  }
  const std::size_t index = free_indexes_.back();
  free_indexes_.pop_back();
  const std::uint64_t key = (++generation_ << key_index_bits) | index;
  publish(index, key);
  return key;
}

void KeyedDomain::give_back(std::uint64_t key) {
  const base::Lock lock(mutex_);
  publish(index_of(key), 0);
  free_indexes_.push_back(index_of(key));
}

}  // namespace rdmalib
