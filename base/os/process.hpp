#pragma once

#include <sys/types.h>

#include <string>

#include "base/os/descriptor.hpp"

namespace base {

/// A handle to a process which, unlike its id, can never refer to another process: a pidfd, or
/// before Linux 5.3 its folder in /proc. Empty if the process is gone.
class ProcessHandle {
 public:
  ProcessHandle() = default;
  explicit ProcessHandle(pid_t process);

  [[nodiscard]] bool known() const { return pidfd_ || folder_; }

  /// Readable once it has ended. -1 if the kernel has nothing of the kind, and then only `wait`
  /// tells.
  [[nodiscard]] int descriptor() const { return pidfd_.get(); }

  /// False if it is gone, or is not ours to signal.
  bool kill() const;  // NOLINT(modernize-use-nodiscard)

  /// Whether it has ended, with all its threads, by the deadline.
  [[nodiscard]] bool wait(Deadline deadline) const;

  /// Collects a child that has ended, unless the program already has.
  void reap() const;

 private:
  [[nodiscard]] std::string status() const;

  pid_t id_ = 0;
  Descriptor pidfd_;
  Descriptor folder_;
};

/// Threads get stacks as large as `ulimit -s`, which may be more than the kernel will map, so that
/// none can start. If so, this lowers the size for the whole process.
void fit_thread_stacks();

/// Who runs this process, and on which host.
std::string user_name();
std::string host_name();

/// Where the calling thread runs at this moment.
unsigned current_numa_node();

}  // namespace base
