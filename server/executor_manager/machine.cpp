#include "server/executor_manager/machine.hpp"

#include <fmt/core.h>
#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <sstream>

#include "base/os/descriptor.hpp"
#include "base/os/kernel_files.hpp"
#include "base/os/mapping.hpp"

namespace rfaas::node {
namespace {

namespace fs = std::filesystem;

using base::max_cpus;

/// The folders of this process's cgroup and those above it, in the hierarchy with this controller.
std::vector<fs::path> cgroup_folders(std::string_view controller) {
  fs::path mount = "/sys/fs/cgroup";
  const std::string groups = base::read_text("/proc/self/cgroup");
  fs::path own = base::line_after(groups, "0::");
  std::istringstream lines(groups);
  for (std::string id, names, path; std::getline(lines, id, ':') &&
                                    std::getline(lines, names, ':') && std::getline(lines, path);) {
    if (fmt::format(",{},", names).find(fmt::format(",{},", controller)) == std::string::npos)
      continue;
    mount /= controller;
    own = path;
  }
  std::vector<fs::path> folders;
  for (fs::path path = own.relative_path();; path = path.parent_path()) {
    folders.push_back(mount / path);
    if (path.empty()) return folders;
  }
}

std::uint64_t cgroup_memory_limit() {
  std::uint64_t lowest = UINT64_MAX;
  for (const fs::path& folder : cgroup_folders("memory")) {
    for (const char* file : {"memory.max", "memory.limit_in_bytes"}) {
      lowest =
          std::min(lowest, base::leading_number(base::read_text(folder / file)).value_or(lowest));
    }
  }
  return lowest;
}

/// Version 2 has "QUOTA PERIOD" in one file, and version 1 a file for each.
std::uint64_t cgroup_cpu_limit() {
  std::uint64_t lowest = UINT64_MAX;
  for (const fs::path& folder : cgroup_folders("cpu")) {
    std::istringstream words(base::read_text(folder / "cpu.max") +
                             base::read_text(folder / "cpu.cfs_quota_us") +
                             base::read_text(folder / "cpu.cfs_period_us"));
    if (std::int64_t quota = 0, period = 0; words >> quota >> period && quota > 0 && period > 0) {
      lowest = std::min(lowest, static_cast<std::uint64_t>((quota + period - 1) / period));
    }
  }
  return lowest;
}

}  // namespace

std::vector<std::uint32_t> allowed_cpus() {
  std::array<cpu_set_t, max_cpus / CPU_SETSIZE> set{};
  if (::sched_getaffinity(0, sizeof set, set.data()) != 0) {
    base::throw_errno("learn which CPUs this process may use");
  }
  std::vector<std::uint32_t> cpus;
  for (std::uint32_t cpu = 0; cpu < max_cpus; ++cpu) {
    if (CPU_ISSET_S(cpu, sizeof set, set.data())) cpus.push_back(cpu);
  }
  return cpus;
}

std::uint32_t usable_cores() {
  return static_cast<std::uint32_t>(
      std::min<std::uint64_t>(allowed_cpus().size(), cgroup_cpu_limit()));
}

std::vector<std::uint32_t> threads_of_core(std::uint32_t cpu) {
  return base::parse_cpu_list(base::read_text(
      fmt::format("/sys/devices/system/cpu/cpu{}/topology/thread_siblings_list", cpu)));
}

std::uint64_t usable_memory_mib() {
  const auto pages = static_cast<std::uint64_t>(::sysconf(_SC_PHYS_PAGES));
  return std::min(pages * base::page_size(), cgroup_memory_limit()) >> 20;
}

}  // namespace rfaas::node
