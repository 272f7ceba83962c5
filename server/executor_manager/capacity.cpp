#include "server/executor_manager/capacity.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "common/wire/records.hpp"

namespace rfaas::node {

Capacity::Capacity(std::uint32_t cores, std::uint64_t memory_mib)
    : cores_(cores), memory_mib_(memory_mib), free_cores_(cores), free_memory_mib_(memory_mib) {}

Allocation Capacity::take(const std::string& tenant, const ShareDemand& demand,
                          std::uint32_t quota) {
  const std::uint32_t least = demand.min_cores != 0 ? demand.min_cores : demand.cores;
  if (demand.cores == 0 || demand.cores > wire::max_lease_cores || least > demand.cores) {
    throw Error(ErrorCode::InvalidArgument,
                fmt::format("cannot lease between {} and {} cores: ask for 1 to {}", least,
                            demand.cores, wire::max_lease_cores));
  }
  if (demand.step == 0 || least % demand.step != 0) {
    throw Error(ErrorCode::InvalidArgument,
                fmt::format("cannot divide {} cores among workers of {}", least, demand.step));
  }
  if (least > free_cores_) {
    throw Error(ErrorCode::NoCapacity,
                fmt::format("not enough free cores: {} wanted, and the node has {} free of {}",
                            least, free_cores_, cores_));
  }
  const auto holder = held_.find(tenant);
  const std::uint32_t held = holder != held_.end() ? holder->second : 0;
  const std::uint32_t allowed = quota == 0 ? cores_ : quota - std::min(quota, held);
  if (least > allowed) {
    throw Error(ErrorCode::NoCapacity,
                fmt::format("the tenant '{}' has a quota of {} cores, holds {} and wants {} more",
                            tenant, quota, held, least));
  }
  const std::uint64_t per_core = demand.memory_mib_per_core != 0
                                     ? demand.memory_mib_per_core
                                     : std::max<std::uint64_t>(memory_mib_ / cores_, 1);
  const std::uint64_t affordable = free_memory_mib_ / per_core;
  if (least > affordable) {
    throw Error(ErrorCode::NoCapacity,
                fmt::format("not enough free memory: {} MiB wanted for each of {} cores, and the "
                            "node has {} MiB free of {}",
                            per_core, least, free_memory_mib_, memory_mib_));
  }
  const auto cores = std::min<std::uint64_t>({demand.cores, free_cores_, allowed, affordable});
  const Allocation allocation{static_cast<std::uint32_t>(cores - cores % demand.step), per_core};
  free_cores_ -= allocation.cores;
  free_memory_mib_ -= allocation.memory_mib();
  held_[tenant] += allocation.cores;
  return allocation;
}

void Capacity::give_back(const std::string& tenant, const Allocation& allocation) {
  free_cores_ += allocation.cores;
  free_memory_mib_ += allocation.memory_mib();
  held_[tenant] -= allocation.cores;
  if (held_[tenant] == 0) held_.erase(tenant);
}

CpuPool::CpuPool(std::span<const std::uint32_t> allowed, std::span<const std::uint32_t> preferred,
                 const Siblings& siblings) {
  for (const std::uint32_t number : allowed) {
    const std::vector<std::uint32_t> threads = siblings(number);
    cpus_.push_back({number, threads.empty() ? number : threads.front()});
  }
  std::ranges::stable_partition(cpus_, [preferred](const Cpu& cpu) {
    return std::ranges::find(preferred, cpu.number) != preferred.end();
  });
}

std::vector<std::uint32_t> CpuPool::take(std::size_t count) {
  std::vector<std::uint32_t> taken;
  if (static_cast<std::size_t>(std::ranges::count(cpus_, false, &Cpu::taken)) < count) return taken;
  for (unsigned sharers = 0; taken.size() < count; ++sharers) {
    for (Cpu& cpu : cpus_) {
      if (cpu.taken || taken.size() == count || workers_on_core_[cpu.core] > sharers) continue;
      cpu.taken = true;
      ++workers_on_core_[cpu.core];
      taken.push_back(cpu.number);
    }
  }
  return taken;
}

void CpuPool::give_back(std::span<const std::uint32_t> cpus) {
  for (const std::uint32_t number : cpus) {
    Cpu& cpu = *std::ranges::find(cpus_, number, &Cpu::number);
    cpu.taken = false;
    --workers_on_core_[cpu.core];
  }
}

}  // namespace rfaas::node
