#pragma once

#include <sys/types.h>

#include "rdmalib/os/descriptor.hpp"

namespace rfaas::detail {

/// A process by its pidfd, which cannot come to mean another as a number can. Empty if the process
/// is gone or the kernel is older than 5.3.
class ProcessHandle {
 public:
  ProcessHandle() = default;
  explicit ProcessHandle(pid_t process);

  [[nodiscard]] bool known() const { return static_cast<bool>(descriptor_); }

  /// False if it is not ours to signal.
  [[nodiscard]] bool kill() const;

  /// Whether it has ended by the deadline.
  [[nodiscard]] bool wait(rdmalib::Deadline deadline) const;

  /// Collects a child that has ended, unless the user's program already has.
  void reap() const;

 private:
  rdmalib::Descriptor descriptor_;
};

}  // namespace rfaas::detail
