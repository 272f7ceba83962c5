#include "rdmalib/memory/sizing.hpp"

#include <fmt/core.h>
#include <sys/resource.h>
#include <sys/sysinfo.h>

#include <algorithm>
#include <cstdlib>
#include <stdexcept>

#include "base/os/mapping.hpp"
#include "base/text.hpp"
#include "rdmalib/memory/implied_access.hpp"
#include "rdmalib/memory/placement.hpp"
#include "rdmalib/memory/segment.hpp"

namespace rdmalib {
namespace {

constexpr std::size_t default_size = std::size_t{1} << 20;

std::size_t soft_limit(int resource) {
  rlimit limit{};
  return ::getrlimit(resource, &limit) == 0 ? limit.rlim_cur : RLIM_INFINITY;
}

std::size_t whole_pages(std::size_t size) {
  return base::round_up(std::min(size, max_block_size), base::page_size());
}

std::size_t whole_huge_pages_within(std::size_t size, std::size_t most) {
  const std::size_t rounded = base::round_up(size, huge_page_size);
  return rounded <= most ? rounded : size;
}

std::size_t default_initial_size() {
  const char* text = ::secure_getenv("RFAAS_POOL_SIZE");
  if (text == nullptr || *text == '\0') return default_size;
  try {
    const std::size_t size = base::parse_size(text);
    return size != 0 ? size : default_size;
  } catch (const std::invalid_argument& error) {
    throw std::invalid_argument(fmt::format("RFAAS_POOL_SIZE: {}", error.what()));
  }
}

/// How much to grow by if the request is smaller. Growing by half keeps the segments few.
std::size_t growth_step(std::size_t needed, PoolUsage held, std::size_t lockable) {
  if (held.refused) return smallest_step;
  // One vast block is no sign that many small ones will follow.
  std::size_t in_proportion = std::max(needed, smallest_step);
  for (std::size_t i = 0; i < held.segments && in_proportion < held.bytes; ++i) in_proportion *= 2;
  std::size_t step = std::clamp(held.bytes / 2, smallest_step, in_proportion);
  // A segment is pinned whole, and queues need their share of the limit too.
  if (held.bytes < lockable) {
    step =
        std::min(step, std::max({(lockable - held.bytes) / 4, lockable / 32, base::page_size()}));
  }
  return step;
}

}  // namespace

PoolOptions with_defaults(PoolOptions options) {
  if (options.limit != 0 && options.initial_size > options.limit) {
    throw std::invalid_argument(
        fmt::format("a pool's initial size, {} bytes, cannot be above its limit, {} bytes",
                    options.initial_size, options.limit));
  }
  if (options.placement == Placement::Bind) {
    options.numa_node = choose_numa_node(options.numa_node);
  } else if (options.numa_node) {
    throw std::invalid_argument(fmt::format(
        "a pool's numa_node, {}, needs the placement Placement::Bind", *options.numa_node));
  }
  if (options.initial_size == 0) options.initial_size = default_initial_size();
  if (options.limit == 0) options.limit = max_block_size;
  options.limit = whole_pages(options.limit);
  options.initial_size = std::min(whole_pages(options.initial_size), options.limit);
  if (options.huge_pages) {
    options.initial_size = whole_huge_pages_within(options.initial_size, options.limit);
  }
  options.access = with_implied(options.access);
  return options;
}

std::size_t least_segment_size(const AllocationRequest& request) {
  return base::round_up(request.size_from(base::page_size()), base::page_size());
}

std::size_t next_segment_size(const AllocationRequest& request, PoolUsage held,
                              const PoolOptions& options, std::size_t lockable) {
  // With room to spare for alignment, the search for a hole is sure to find the segment again.
  const std::size_t needed = request.size_anywhere();
  const std::size_t step = growth_step(needed, held, lockable);
  const std::size_t wanted = std::max(needed, step - step % needed);
  const std::size_t left = options.limit - held.bytes;
  const std::size_t size = std::min(whole_pages(wanted), left);
  return options.huge_pages ? whole_huge_pages_within(size, left) : size;
}

std::size_t lockable_bytes() { return soft_limit(RLIMIT_MEMLOCK); }

void check_system_allows(std::size_t segment_size) {
  if (const std::size_t limit = soft_limit(RLIMIT_FSIZE); segment_size > limit) {
    throw OutOfMemory(
        fmt::format("cannot allocate {}: the file-size limit is {} (raise it with ulimit -f)",
                    base::format_size(segment_size), base::format_size(limit)));
  }
  struct sysinfo machine{};
  if (::sysinfo(&machine) != 0) return;
  const std::size_t memory = (machine.totalram + machine.totalswap) * machine.mem_unit;
  if (segment_size > memory) {
    throw OutOfMemory(fmt::format("cannot allocate {}: this machine's memory and swap are {}",
                                  base::format_size(segment_size), base::format_size(memory)));
  }
}

void throw_no_descriptor(std::size_t segment_size) {
  throw OutOfMemory(
      fmt::format("cannot allocate {}: a segment takes a descriptor, and the open-file limit is {} "
                  "(raise it with ulimit -n)",
                  base::format_size(segment_size), soft_limit(RLIMIT_NOFILE)));
}

}  // namespace rdmalib
