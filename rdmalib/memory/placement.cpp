#include "rdmalib/memory/placement.hpp"

#include <fmt/core.h>
#include <hwloc.h>
#include <linux/futex.h>
#include <sched.h>
#include <sys/mman.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <memory>
#include <stdexcept>

#include "base/os/descriptor.hpp"
#include "base/os/kernel.hpp"
#include "base/os/mapping.hpp"

namespace rdmalib {
namespace {

/// Loaded once and kept for good. Threads may share it as long as none changes it.
hwloc_topology_t topology() {
  static hwloc_topology* const loaded = [] {
    hwloc_topology_t made = nullptr;
    if (::hwloc_topology_init(&made) != 0) base::throw_errno("read the machine's topology");
    std::unique_ptr<hwloc_topology, decltype(&::hwloc_topology_destroy)> owner(
        made, &::hwloc_topology_destroy);
    ::hwloc_topology_set_flags(made, HWLOC_TOPOLOGY_FLAG_DONT_CHANGE_BINDING);
    if (::hwloc_topology_load(made) != 0) base::throw_errno("read the machine's topology");
    return owner.release();
  }();
  return loaded;
}

unsigned nearest_node() {
  const auto cpu = static_cast<unsigned>(::sched_getcpu());
  const hwloc_obj* place = ::hwloc_get_pu_obj_by_os_index(topology(), cpu);
  if (place == nullptr || ::hwloc_bitmap_iszero(place->nodeset) != 0) {
    place = ::hwloc_get_root_obj(topology());
  }
  return static_cast<unsigned>(::hwloc_bitmap_first(place->nodeset));
}

}  // namespace

void touch_pages(base::MutableBytes pages) {
  volatile std::byte* first = pages.data();
  const std::size_t step = base::page_size();
  for (std::size_t offset = 0; offset < pages.size(); offset += step) first[offset] = std::byte{0};
}

int populate(base::MutableBytes pages, bool for_writing) {
  const int advice = for_writing ? MADV_POPULATE_WRITE : MADV_POPULATE_READ;
  if (::madvise(pages.data(), pages.size(), advice) == 0) return 0;
  const int error = errno;
  // With no bytes, only the advice itself can be at fault.
  return error == EINVAL && ::madvise(pages.data(), 0, advice) != 0 ? ENOSYS : error;
}

// Futex operations are the calls that touch a word and report a fault instead of taking it. These
// two change no word, and requeue nobody.
int probe_pages(base::MutableBytes pages, bool for_writing) {
  std::uint32_t unused = 0;
  const auto faults = [](long result) { return result < 0 && errno == EFAULT; };
  for (std::size_t offset = 0; offset < pages.size(); offset += base::page_size()) {
    std::byte* word = &pages[offset];
    constexpr int add_nothing = FUTEX_OP(FUTEX_OP_ADD, 0, FUTEX_OP_CMP_LT, 0);
    if (for_writing && !faults(::syscall(SYS_futex, &unused, FUTEX_WAKE_OP_PRIVATE, 0, nullptr,
                                         word, add_nothing))) {
      continue;
    }
    if (faults(::syscall(SYS_futex, word, FUTEX_CMP_REQUEUE_PRIVATE, 0, nullptr, &unused, 0)))
      return EFAULT;
    if (for_writing) return EINVAL;
  }
  return 0;
}

unsigned choose_numa_node(std::optional<unsigned> wanted) {
  if (!wanted) return nearest_node();
  if (::hwloc_get_numanode_obj_by_os_index(topology(), *wanted) != nullptr) return *wanted;
  std::array<char, 128> nodes{};
  ::hwloc_bitmap_list_snprintf(nodes.data(), nodes.size(),
                               ::hwloc_topology_get_topology_nodeset(topology()));
  throw std::invalid_argument(fmt::format(
      "cannot bind memory to NUMA node {}: this process may use only {}", *wanted, nodes.data()));
}

void bind_pages(base::MutableBytes pages, unsigned node) {
  const hwloc_obj* place = ::hwloc_get_numanode_obj_by_os_index(topology(), node);
  if (::hwloc_set_area_membind(topology(), pages.data(), pages.size(), place->nodeset,
                               HWLOC_MEMBIND_BIND,
                               HWLOC_MEMBIND_BYNODESET | HWLOC_MEMBIND_STRICT) == 0) {
    return;
  }
  // Containers often forbid the call. With one node to choose from, nothing is lost.
  if (::hwloc_get_nbobjs_by_type(topology(), HWLOC_OBJ_NUMANODE) == 1) return;
  base::throw_errno(fmt::format("bind memory to NUMA node {}", node));
}

}  // namespace rdmalib
