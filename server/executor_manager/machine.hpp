#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "rdmalib/transport/devices.hpp"

/// What this process may use of the machine.
namespace rfaas::node {

std::string host_name();
std::vector<std::uint32_t> allowed_cpus();

/// How many those are, or the CPU quota of this process's cgroup, rounded up, if that is lower.
std::uint32_t usable_cores();

/// The CPUs that are hardware threads of the same core as this one, itself included.
std::vector<std::uint32_t> threads_of_core(std::uint32_t cpu);

/// The machine's memory, or the limit of this process's cgroup if that is lower.
std::uint64_t usable_memory_mib();

/// Where workers listen on verbs. All empty if they cannot.
struct Card {
  std::string address;
  std::vector<std::uint32_t> near_cpus;
};

/// The card at the address where the manager listens. For loopback or a wildcard, the first one.
Card find_card(std::string_view listening, std::span<const rdmalib::NetworkAddress> addresses);

/// Reads the kernel's "0-3,8".
std::vector<std::uint32_t> parse_cpu_list(std::string_view text);

}  // namespace rfaas::node
