#pragma once

#include <sys/types.h>

#include <cstdint>
#include <string_view>
#include <vector>

/// What /proc says of a process.
namespace rfaas::test {

/// False for a zombie too.
bool is_running(pid_t process);

/// Children, their children and so on.
std::vector<pid_t> descendants(pid_t process);

std::size_t open_descriptors(pid_t process);
std::size_t mappings(pid_t process);

/// A number from its status file, such as "VmRSS" (KiB) or "Threads".
std::uint64_t status_figure(pid_t process, std::string_view name);

/// Whether all its threads are blocked.
bool is_asleep(pid_t process);

/// How often its threads have left a core. It stands still while they all stay asleep.
std::uint64_t context_switches(pid_t process);

}  // namespace rfaas::test
