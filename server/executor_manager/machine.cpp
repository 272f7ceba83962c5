#include "server/executor_manager/machine.hpp"

#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <climits>

#include "rdmalib/os/descriptor.hpp"
#include "rdmalib/os/mapping.hpp"
#include "server/executor_manager/kernel_files.hpp"

namespace rfaas::node {
namespace {

namespace fs = std::filesystem;

constexpr std::size_t max_cpus = 8192;

/// The lowest limit from a cgroup up to its hierarchy's root.
std::uint64_t lowest_limit(const fs::path& mount, std::string_view cgroup, const char* file) {
  std::uint64_t lowest = UINT64_MAX;
  for (fs::path path = fs::path(cgroup).relative_path();; path = path.parent_path()) {
    lowest = std::min(lowest, leading_number(read_text(mount / path / file)).value_or(lowest));
    if (path.empty()) return lowest;
  }
}

std::uint64_t cgroup_memory_limit() {
  const std::string groups = read_text("/proc/self/cgroup");
  constexpr std::string_view version_1 = ":memory:";
  if (const std::size_t at = groups.find(version_1); at != std::string::npos) {
    return lowest_limit("/sys/fs/cgroup/memory", line_after(groups.substr(at), version_1),
                        "memory.limit_in_bytes");
  }
  return lowest_limit("/sys/fs/cgroup", line_after(groups, "0::"), "memory.max");
}

}  // namespace

std::string host_name() {
  std::array<char, HOST_NAME_MAX + 1> name{};
  if (::gethostname(name.data(), name.size() - 1) != 0) rdmalib::throw_errno("get the host's name");
  return name.data();
}

std::vector<std::uint32_t> allowed_cpus() {
  std::array<cpu_set_t, max_cpus / CPU_SETSIZE> set{};
  if (::sched_getaffinity(0, sizeof set, set.data()) != 0) {
    rdmalib::throw_errno("learn which CPUs this process may use");
  }
  std::vector<std::uint32_t> cpus;
  for (std::uint32_t cpu = 0; cpu < max_cpus; ++cpu) {
    if (CPU_ISSET_S(cpu, sizeof set, set.data())) cpus.push_back(cpu);
  }
  return cpus;
}

std::uint64_t usable_memory_mib() {
  const auto pages = static_cast<std::uint64_t>(::sysconf(_SC_PHYS_PAGES));
  return std::min(pages * rdmalib::page_size(), cgroup_memory_limit()) >> 20;
}

Card find_card(std::string_view listening, std::span<const rdmalib::NetworkAddress> addresses) {
  const bool any_will_do = listening.starts_with("127.") || listening == "::1" ||
                           listening == "0.0.0.0" || listening == "::";
  for (const rdmalib::NetworkAddress& address : addresses) {
    if (address.rdma_device.empty()) continue;
    if (any_will_do ? address.up : address.ip_address == listening) {
      const fs::path device = fs::path("/sys/class/infiniband") / address.rdma_device / "device";
      return {address.ip_address, parse_cpu_list(read_text(device / "local_cpulist"))};
    }
  }
  return {};
}

std::vector<std::uint32_t> parse_cpu_list(std::string_view text) {
  std::vector<std::uint32_t> cpus;
  while (const std::optional<std::uint64_t> first = leading_number(text)) {
    const std::string_view range = text.substr(0, text.find(','));
    const std::uint64_t last = leading_number(range.substr(range.find('-') + 1)).value_or(*first);
    for (std::uint64_t cpu = *first; cpu <= last && cpu < max_cpus; ++cpu) {
      cpus.push_back(static_cast<std::uint32_t>(cpu));
    }
    text.remove_prefix(std::min(range.size() + 1, text.size()));
  }
  return cpus;
}

}  // namespace rfaas::node
