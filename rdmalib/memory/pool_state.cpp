#include "rdmalib/memory/pool_state.hpp"

#include <fmt/core.h>
#include <pthread.h>

#include <new>
#include <set>
#include <system_error>

#include "base/os/locks.hpp"
#include "base/text.hpp"
#include "rdmalib/memory/implied_access.hpp"

namespace rdmalib::detail {

/// Sees every pool through a fork. The child gets each one unlocked and consistent, with private
/// mappings: merely destroying a container can write to its memory, which must not be the parent's.
class PoolState::LivePools {
 public:
  static void add(PoolState* pool) {
    LivePools& live = instance();
    const base::Lock lock(live.mutex_);
    live.pools_.insert(pool);
  }

  static void remove(PoolState* pool) {
    LivePools& live = instance();
    const base::Lock lock(live.mutex_);
    live.pools_.erase(pool);
  }

 private:
  // A growing pool makes a Listing, so pools must be locked before the listings are. They are: fork
  // runs the latest handlers first, and a pool has listed a segment by the time it gets here.
  static LivePools& instance() {
    static LivePools* const live = [] {
      auto made = std::make_unique<LivePools>();
      if (::pthread_atfork(lock_all, unlock_all, resume_in_child) != 0) throw std::bad_alloc();
      return made.release();
    }();
    return *live;
  }

  static void lock_all() RFAAS_NO_LOCK_ANALYSIS {
    instance().mutex_.lock();
    for (PoolState* pool : instance().pools_) {
      pool->growing_.lock();
      pool->lock_.lock();
    }
  }

  static void unlock_all() RFAAS_NO_LOCK_ANALYSIS {
    for (PoolState* pool : instance().pools_) {
      pool->lock_.unlock();
      pool->growing_.unlock();
    }
    instance().mutex_.unlock();
  }

  static void resume_in_child() RFAAS_NO_LOCK_ANALYSIS {
    for (const PoolState* pool : instance().pools_) {
      for (const auto& [access, arena] : pool->arenas_) {
        for (const auto& [start, listed] : arena.segments()) listed.segment().stop_sharing();
      }
    }
    unlock_all();
  }

  base::Mutex mutex_;
  std::set<PoolState*> pools_ RFAAS_GUARDED_BY(mutex_);
};

PoolState::PoolState(const PoolOptions& options) : options_(with_defaults(options)) {
  Segments made = make_segment(options_.initial_size, options_.access, true);
  arena_for(options_.access).add(made, made.begin()->second.segment().bytes());
  LivePools::add(this);
}

PoolState::~PoolState() { LivePools::remove(this); }

Arena& PoolState::arena_for(Access access) {
  access = with_implied(access);
  const base::Lock lock(lock_);
  return arenas_.try_emplace(access, access).first->second;
}

std::size_t PoolState::trim() {
  Segments released;
  const base::Lock lock(lock_);
  const std::size_t before = count().segment_bytes;
  for (auto& [access, arena] : arenas_) release_empty(arena, released, false);
  return before - count().segment_bytes;
}

PoolStatistics PoolState::statistics() {
  const base::Lock lock(lock_);
  return count();
}

std::byte* PoolState::grow_and_allocate(Arena& arena, const AllocationRequest& request) {
  Segments released;
  Segments made;
  const base::Lock growing(growing_);
  base::Lock lock(lock_);
  if (std::byte* payload = arena.allocate(request)) return payload;
  if (!make_room(arena, request, released)) {
    if (std::byte* payload = arena.allocate_anywhere(request)) return payload;
    throw_past_limit(request);
  }
  const PoolUsage held{.bytes = count().segment_bytes,
                       .segments = arena.segments().size(),
                       .refused = arena.refused_lately()};
  lock.unlock();

  const std::size_t size = next_segment_size(request, held, options_, lockable_bytes());
  made = make_segment(size, arena.access(), false);
  lock.lock();
  return arena.add_and_allocate(made, request);
}

Segments PoolState::make_segment(std::size_t size, Access access, bool initial) const {
  check_system_allows(size);
  try {
    const auto segment = std::make_shared<Segment>(Pages::make(size, options_), access);
    Segments made;
    made.try_emplace(segment->bytes().data(), segment, initial);
    return made;
  } catch (const std::system_error& error) {
    if (error.code() == std::errc::too_many_files_open) throw_no_descriptor(size);
    throw OutOfMemory(fmt::format("cannot allocate {}: {}", base::format_size(size), error.what()));
  }
}

/// Releases the empty segments that the request has outgrown, which would otherwise stay pinned
/// beside their successor, and all other empty ones if the limit demands it. Returns whether a
/// segment for the request is then within the limit.
bool PoolState::make_room(Arena& arena, const AllocationRequest& request, Segments& released) {
  const std::size_t least = least_segment_size(request);
  const auto within_limit = [&]() RFAAS_REQUIRES(lock_) {
    return base::fits(count().segment_bytes, least, options_.limit);
  };
  if (least > options_.limit) return false;
  release_empty(arena, released, true);
  if (within_limit()) return true;
  for (auto& [access, other] : arenas_) release_empty(other, released, false);
  return within_limit();
}

void PoolState::throw_past_limit(const AllocationRequest& request) const {
  const PoolStatistics now = count();
  throw OutOfMemory(fmt::format(
      "cannot allocate {}: the pool's limit is {}, and {} of the {} in its segments is in use "
      "(free some, or raise PoolOptions::limit)",
      base::format_size(request.payload_size()), base::format_size(options_.limit),
      base::format_size(now.allocated_bytes), base::format_size(now.segment_bytes)));
}

void PoolState::release_empty(Arena& arena, Segments& released, bool keep_initial) {
  Segments empty;
  arena.release_empty(empty, keep_initial);
  for (const auto& [start, listed] : empty) {
    released_registrations_ += listed.segment().registrations();
  }
  released.merge(empty);
}

PoolStatistics PoolState::count() const {
  PoolStatistics total{.registrations = released_registrations_};
  for (const auto& [access, arena] : arenas_) {
    total.segments += arena.segments().size();
    total.allocations += arena.space().taken_blocks();
    total.allocated_bytes += arena.space().taken_bytes();
    for (const auto& [start, listed] : arena.segments()) {
      const Segment& segment = listed.segment();
      total.segment_bytes += segment.bytes().size();
      if (segment.has_huge_pages()) total.huge_page_bytes += segment.bytes().size();
      total.registrations += segment.registrations();
    }
  }
  return total;
}

}  // namespace rdmalib::detail
