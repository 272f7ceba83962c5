#pragma once

#include <cstdint>
#include <string>
#include <vector>

/// What this process may use of the machine.
namespace rfaas::node {

std::vector<std::uint32_t> allowed_cpus();

/// How many those are, or the CPU quota of this process's cgroup, rounded up, if that is lower.
std::uint32_t usable_cores();

/// The CPUs that are hardware threads of the same core as this one, itself included.
std::vector<std::uint32_t> threads_of_core(std::uint32_t cpu);

/// The machine's memory, or the limit of this process's cgroup if that is lower.
std::uint64_t usable_memory_mib();

}  // namespace rfaas::node
