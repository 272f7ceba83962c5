#pragma once

#include <cstdint>
#include <map>

#include "base/os/locks.hpp"
#include "rdmalib/memory/arena.hpp"
#include "rdmalib/memory/sizing.hpp"
#include "rdmalib/memory_pool.hpp"

namespace rdmalib::detail {

/// What the handles to a pool share: its arenas, their common limit, and the locks.
class PoolState {
 public:
  explicit PoolState(const PoolOptions& options);
  PoolState(const PoolState&) = delete;
  PoolState& operator=(const PoolState&) = delete;
  ~PoolState();

  /// It lasts as long as the pool.
  Arena& arena_for(Access access);

  std::byte* allocate(Arena& arena, const AllocationRequest& request) {
    {
      const base::Lock lock(lock_);
      if (std::byte* payload = arena.allocate(request)) return payload;
    }
    return grow_and_allocate(arena, request);
  }

  void deallocate(Arena& arena, std::byte* payload, std::size_t size) noexcept {
    const base::Lock lock(lock_);
    arena.deallocate(payload, size);
  }

  std::size_t trim();
  PoolStatistics statistics();

 private:
  class LivePools;

  std::byte* grow_and_allocate(Arena& arena, const AllocationRequest& request);
  [[nodiscard]] Segments make_segment(std::size_t size, Access access, bool initial) const;

  bool make_room(Arena& arena, const AllocationRequest& request, Segments& released)
      RFAAS_REQUIRES(lock_);
  [[noreturn]] void throw_past_limit(const AllocationRequest& request) const RFAAS_REQUIRES(lock_);
  void release_empty(Arena& arena, Segments& released, bool keep_initial) RFAAS_REQUIRES(lock_);
  [[nodiscard]] PoolStatistics count() const RFAAS_REQUIRES(lock_);

  base::SpinLock lock_;     // Never held over slow work.
  base::SpinLock growing_;  // Held while a segment is made, and taken before `lock_`.
  PoolOptions options_;
  std::map<Access, Arena> arenas_ RFAAS_GUARDED_BY(lock_);
  std::uint64_t released_registrations_ RFAAS_GUARDED_BY(lock_) = 0;
};

}  // namespace rdmalib::detail
