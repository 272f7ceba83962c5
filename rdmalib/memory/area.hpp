#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <optional>

#include "base/bytes.hpp"
#include "base/os/fork.hpp"
#include "base/os/locks.hpp"
#include "rdmalib/access.hpp"
#include "rdmalib/transport/domain.hpp"

namespace rdmalib {

/// Memory that can travel with no copy: a segment of a pool, or a range that the user pinned.
/// Thread-safe. Whoever holds it keeps its registrations, and a segment's pages, alive.
class Area {
 public:
  Area(const Area&) = delete;
  Area& operator=(const Area&) = delete;
  virtual ~Area();

  [[nodiscard]] const Memory& memory() const { return memory_; }

  /// Its registration in `domain`, made the first time, or null if the domain cannot share it.
  /// After the first time this takes no lock and allocates nothing. Throws what the domain does,
  /// and then tries again next time.
  const Region* region_in(Domain& domain);

  /// What `region_in` would return, if that is known without registering.
  [[nodiscard]] std::optional<const Region*> known_region_in(const Domain& domain) const;

  /// How many regions have been made of it.
  [[nodiscard]] std::uint64_t registrations() const { return region_count_; }

  /// Claims the `size` bytes just before `payload`, if that is the start of an allocation with
  /// this much header room and nobody else has the claim. Takes no lock.
  virtual bool claim_header(const std::byte* payload, std::size_t size);

  /// Ends a claim that succeeded. This must come before the allocation is freed.
  virtual void release_header(const std::byte* payload);

 protected:
  explicit Area(const Memory& memory);

  /// Whether this process is a forked child of the one that made it.
  [[nodiscard]] bool inherited() const { return origin_.inherited(); }

  /// Called when a domain could not pin it for want of memory.
  virtual void on_refusal() noexcept {}

  /// For the destructor of a class that owns the memory, which has to outlast its regions.
  void end_registrations() noexcept;

 private:
  struct Registration;

  [[nodiscard]] const Registration* registration_in(const Domain& domain) const;

  Memory memory_;
  base::ForkMark origin_;
  base::Mutex registering_;
  std::atomic<Registration*> newest_{nullptr};  // Owns a list that only grows, at its front.
  std::atomic<std::uint64_t> region_count_{0};
};

/// An area that holds all of `bytes` and allows `access`, or null. A segment comes before a pin.
/// Allocates nothing, takes logarithmic time, and waits only while an area is added or removed.
/// A forked child finds none of its parent's areas.
std::shared_ptr<Area> find_area(base::Bytes bytes, Access access);

/// Counts the areas that have ended. While it stays the same, what was found is still there.
inline std::atomic<std::uint64_t> areas_unlisted{0};

}  // namespace rdmalib
