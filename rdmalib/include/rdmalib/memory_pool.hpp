#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>

#include "rdmalib/access.hpp"
#include "rdmalib/out_of_memory.hpp"

namespace rdmalib {

namespace detail {
class Arena;
class PoolState;
}  // namespace detail

/// Registration fixes pages where they are, so a pool decides where they go before that.
enum class Placement : std::uint8_t {
  Leave,  ///< A page is placed near the thread that first uses or registers it.
  Touch,  ///< The thread that makes a segment writes one byte of each page at once.
  Bind    ///< Pages come from one NUMA node, whoever uses them first.
};

/// Sizes are in bytes, and are rounded up to whole pages.
struct PoolOptions {
  /// The size of the first segment. 0 means $RFAAS_POOL_SIZE, or else 1 MiB, cut down to `limit`.
  std::size_t initial_size = 0;

  /// The most that all segments together may hold. 0 means no limit.
  std::size_t limit = 0;

  Access access = default_access;

  Placement placement = Placement::Leave;

  /// For Placement::Bind, as the operating system numbers them. By default the node nearest to the
  /// thread that makes the pool.
  std::optional<unsigned> numa_node{};

  /// Rounds segments up to 2 MiB where `limit` allows, and backs them with the system's reserved
  /// huge pages. When there are too few, it asks for transparent ones and accepts ordinary ones.
  bool huge_pages = false;
};

/// A pool at one moment, over all its access flags.
struct PoolStatistics {
  std::size_t segments = 0;
  std::size_t segment_bytes = 0;    ///< What counts against the limit.
  std::size_t huge_page_bytes = 0;  ///< The part of that in reserved huge pages.
  std::size_t allocations = 0;      ///< Those not yet freed.
  std::size_t allocated_bytes = 0;  ///< Their payloads and header room, each rounded up to 64.
  std::uint64_t registrations = 0;  ///< All that were ever made, by any transport.
};

/// A handle to memory that travels with no copy. Any range inside an allocation can be sent.
///
/// The memory lies in segments. Each is registered with a transport the first time it is used
/// there, and the peer of that connection can then reach all of it, as its access flags allow. If a
/// segment proves too large to pin, later allocations go to other segments where the limit allows.
///
/// Copies share the pool, and so do moves: a handle is never empty. When the last one goes, so does
/// all the memory, whether it was freed or not. Any thread may call any member but assignment.
///
/// Nothing that a forked child does to the pool or its memory reaches the parent. The reverse does
/// not hold: the child may see what the parent writes or releases later.
class MemoryPool {
 public:
  /// Throws std::invalid_argument for options that contradict each other or the machine, and
  /// OutOfMemory.
  RFAAS_API explicit MemoryPool(const PoolOptions& options = {});
  MemoryPool(const MemoryPool&) = default;
  MemoryPool& operator=(const MemoryPool&) = default;
  ~MemoryPool() = default;

  /// Returns `size` bytes of unspecified content, aligned to `alignment` and to at least 64, with
  /// `header_size` bytes of room just before them. The room is scratch: sending the payload may
  /// overwrite it, so that header and payload go out as one piece.
  ///
  /// Throws OutOfMemory, after which the pool is as usable as before, and std::invalid_argument
  /// unless `alignment` is a power of two and `header_size` is below 2 GiB.
  [[nodiscard]] RFAAS_API void* allocate(std::size_t size,
                                         std::size_t alignment = alignof(std::max_align_t),
                                         std::size_t header_size = 0) const;

  /// Frees what an equal handle allocated with this `size`. Null is ignored.
  RFAAS_API void deallocate(void* payload, std::size_t size) const noexcept;

  /// Gives empty segments back, and returns how many bytes they held.
  RFAAS_API std::size_t trim() const;

  /// A handle to this same pool whose allocations allow exactly `access`. They lie in segments of
  /// their own, which share the pool's limit, placement, statistics and lifetime.
  [[nodiscard]] RFAAS_API MemoryPool with_access(Access access) const;

  /// What this handle's allocations allow, implied flags included.
  [[nodiscard]] RFAAS_API Access access() const;

  [[nodiscard]] RFAAS_API PoolStatistics statistics() const;

  /// Whether they have the same pool and access, so that each can free what the other allocated.
  friend bool operator==(const MemoryPool& left, const MemoryPool& right) {
    return left.arena_ == right.arena_;
  }

 private:
  std::shared_ptr<detail::PoolState> state_;
  detail::Arena* arena_;
};

}  // namespace rdmalib
