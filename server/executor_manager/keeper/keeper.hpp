#pragma once

#include <sys/types.h>

#include <array>
#include <chrono>
#include <cstdint>

#include "server/executor_manager/keeper/launch.hpp"

/// A keeper is a forked copy of the manager that is one executor's parent. It adopts whatever the
/// executor leaves behind, holds it all to the lease's memory, and ends it all when the executor
/// exits or the lifeline closes. So nothing remains even if the manager is killed.
namespace rfaas::node {

/// From the manager, on the lifeline. A field that is 0 stays as it was. The first one only says
/// that the scratch folder is there, and the keeper starts nothing before it.
struct KeeperOrder {
  std::uint64_t memory_limit = 0;
  std::int64_t wrapped_executor = 0;  ///< Its process id, once it has dialled.
};

/// From the keeper, just before it exits. Earlier, an executor that is not wrapped sends its own
/// pid_t.
struct KeeperReport {
  std::chrono::nanoseconds cpu_time{};
  std::uint64_t peak_memory_bytes = 0;
  std::int32_t signal = 0;  ///< What killed the executor, or 0 if it exited.
  std::int32_t exit_status = 0;
  bool stopped = false;  ///< It was still running when the lifeline closed.
  bool out_of_memory = false;
  std::array<char, 640> left_files{};  ///< What its scratch folder held, ended by a zero.
};

struct KeeperDescriptors {
  int output = -1;
  int errors = -1;
  int socket = -1;    ///< For an executor that is not wrapped.
  int lifeline = -1;  ///< A SOCK_SEQPACKET socket.
};

/// Throws std::system_error.
pid_t start_keeper(const Launch& launch, const KeeperDescriptors& descriptors);

void remove_folders(const Folders& folders);

}  // namespace rfaas::node
