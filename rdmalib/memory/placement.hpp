#pragma once

#include <optional>

#include "base/bytes.hpp"

namespace rdmalib {

// Each of these takes a range that starts on a page.

/// Writes a zero to the first byte of each page.
void touch_pages(base::MutableBytes pages);

/// Faults the pages in without changing them. Returns 0, or the errno for what would have been a
/// signal. ENOSYS means that the kernel, being older than 5.14, cannot do it.
int populate(base::MutableBytes pages, bool for_writing);

/// The same for a kernel that answers ENOSYS, at the cost of a system call for each page. A page
/// that cannot even be read gives EFAULT, whatever the reason.
int probe_pages(base::MutableBytes pages, bool for_writing);

/// `wanted`, or else the NUMA node nearest to this thread. Throws std::invalid_argument if this
/// process can have no memory there. The first call loads the machine's topology, which is slow.
unsigned choose_numa_node(std::optional<unsigned> wanted);

/// Makes the pages come from a node that choose_numa_node gave. Throws std::system_error.
void bind_pages(base::MutableBytes pages, unsigned node);

}  // namespace rdmalib
