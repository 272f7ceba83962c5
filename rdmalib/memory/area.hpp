#pragma once

#include <memory>

#include "rdmalib/access.hpp"
#include "rdmalib/os/bytes.hpp"
#include "rdmalib/transport/domain.hpp"

namespace rdmalib {

/// Memory that can travel with no copy: a segment of a pool, or a range that the user pinned.
/// Thread-safe. Whoever holds it keeps its registrations, and a segment's pages, alive.
class Area {
 public:
  Area(const Area&) = delete;
  Area& operator=(const Area&) = delete;
  virtual ~Area();

  [[nodiscard]] const Memory& memory() const;

  /// Its registration in `domain`, made the first time, or null if the domain cannot share it.
  /// After the first time this takes no lock and allocates nothing.
  const Region* region_in(Domain& domain);

  /// Claims the `size` bytes just before `payload`, if that is the start of an allocation with
  /// this much header room and nobody else has the claim.
  virtual bool claim_header(const std::byte* payload, std::size_t size);
  virtual void release_header(const std::byte* payload);

 protected:
  explicit Area(const Memory& memory);
};

/// An area that holds all of `bytes` and allows `access`, or null. Allocates nothing.
std::shared_ptr<Area> find_area(Bytes bytes, Access access);

}  // namespace rdmalib
