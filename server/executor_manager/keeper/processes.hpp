#pragma once

#include <sys/types.h>

#include <vector>

#include "base/os/descriptor.hpp"
#include "server/executor_manager/keeper/launch.hpp"

namespace rfaas::node {

/// Starts `command` as a child that dies with this process, in a process group of its own, and in
/// the cgroup whose cgroup.procs is `cgroup` unless that is -1. Before the command runs, the child
/// sends its pid_t on `id_socket` unless that is -1. Throws std::system_error.
pid_t spawn(const std::vector<std::string>& command, const Launch& launch, int cgroup,
            int id_socket);

/// Whether it has begun to exit, or is gone.
bool is_exiting(pid_t process);

/// Of all its threads. 0 if it is gone.
std::chrono::nanoseconds cpu_time_of(pid_t process);

/// The most that it has had resident. 0 if it is gone.
std::uint64_t peak_memory_of(pid_t process);

/// What it has resident now.
std::uint64_t memory_of(pid_t process);

/// Whether a debugger has attached to it.
bool is_traced(pid_t process);

std::vector<pid_t> children_of(pid_t parent);

/// It and all its descendants.
std::vector<pid_t> process_tree(pid_t root);

void close_descriptors_from(int first);

}  // namespace rfaas::node
