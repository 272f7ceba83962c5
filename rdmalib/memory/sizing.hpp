#pragma once

#include <cstddef>

#include "rdmalib/memory/request.hpp"
#include "rdmalib/memory_pool.hpp"

namespace rdmalib {

/// The least that a pool grows by, unless a limit is near.
inline constexpr std::size_t smallest_step = std::size_t{256} << 10;

/// `options` with every default filled in and every size in whole pages. No limit becomes a limit
/// that cannot be reached. Throws as MemoryPool's constructor says.
PoolOptions with_defaults(PoolOptions options);

/// What a pool holds when it has to grow.
struct PoolUsage {
  std::size_t bytes = 0;
  std::size_t segments = 0;
  bool refused = false;  ///< A segment could not be pinned since the pool last grew.
};

/// The size of the smallest segment that holds the request.
std::size_t least_segment_size(const AllocationRequest& request);

/// The size of the next segment, for a request whose least size is within what the limit leaves.
/// `options` have their defaults, and `lockable` is the locked-memory limit.
std::size_t next_segment_size(const AllocationRequest& request, PoolUsage held,
                              const PoolOptions& options, std::size_t lockable);

/// RLIMIT_MEMLOCK.
std::size_t lockable_bytes();

/// Throws OutOfMemory if the system could never back a segment of this size. The kernel would
/// accept the size, and kill the process later.
void check_system_allows(std::size_t segment_size);

/// Throws OutOfMemory, naming RLIMIT_NOFILE.
[[noreturn]] void throw_no_descriptor(std::size_t segment_size);

}  // namespace rdmalib
