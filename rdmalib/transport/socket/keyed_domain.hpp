#pragma once

#include <atomic>
#include <memory>
#include <shared_mutex>
#include <vector>

#include "base/os/fork.hpp"
#include "base/os/locks.hpp"
#include "rdmalib/transport/checks.hpp"

namespace rdmalib {

/// A key is a generation, which is never used twice and never 0, above an index, which is reused.
inline constexpr unsigned key_index_bits = 24;
inline constexpr std::size_t key_indexes = std::size_t{1} << key_index_bits;
constexpr std::size_t index_of(std::uint64_t key) { return key & (key_indexes - 1); }

/// What connections keep of a region. It may outlive the region.
class Registration {
 public:
  using Hold = std::shared_lock<std::shared_mutex>;

  Registration(const Memory& memory, std::uint64_t key);

  [[nodiscard]] const Memory& memory() const { return memory_; }
  [[nodiscard]] const RegionGrant& grant() const { return grant_; }

  /// Keeps the memory and its file alive, for one step that does not block. The hold is empty if
  /// the region has ended.
  [[nodiscard]] Hold hold();

  /// Waits for the holds there are, and allows no more.
  void revoke();

 private:
  Memory memory_;
  RegionGrant grant_;
  std::atomic<bool> revoked_{false};
  std::shared_mutex in_use_;
};

/// A domain with no device behind it: registering memory only gives it a key.
class KeyedDomain : public Domain {
 public:
  explicit KeyedDomain(std::size_t max_regions = key_indexes) : max_regions_(max_regions) {}

  std::unique_ptr<Region> register_memory(const Memory& memory) override;

  /// Throws std::invalid_argument for a region of another domain.
  [[nodiscard]] const std::shared_ptr<Registration>& registration_of(const Region& region) const;

  [[nodiscard]] bool inherited() const { return mark_.inherited(); }

 private:
  class KeyedRegion;

  /// Called under the lock when an index gets a key, and with 0 when it loses it.
  virtual void publish(std::size_t /*index*/, std::uint64_t /*key*/) {}

  std::uint64_t take_key();
  void give_back(std::uint64_t key);

  base::ForkMark mark_;
  std::size_t max_regions_;
  base::Mutex mutex_;
  std::uint64_t generation_ RFAAS_GUARDED_BY(mutex_) = 0;
  std::size_t indexes_ RFAAS_GUARDED_BY(mutex_) = 0;
  std::vector<std::size_t> free_indexes_ RFAAS_GUARDED_BY(mutex_);
};

/// This process's domain of the given type, which lasts while anything uses it. A forked child
/// gets one of its own.
template <class SomeDomain>
std::shared_ptr<SomeDomain> process_domain() {
  static base::Mutex mutex;
  static std::weak_ptr<SomeDomain> current;
  const base::Lock lock(mutex);
  auto domain = current.lock();
  if (!domain || domain->inherited()) current = domain = std::make_shared<SomeDomain>();
  return domain;
}

}  // namespace rdmalib
