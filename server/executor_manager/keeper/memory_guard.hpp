#pragma once

#include <sys/types.h>

#include <cstdint>
#include <memory>

#include "base/os/clock.hpp"
#include "server/executor_manager/keeper/launch.hpp"

namespace rfaas::node {

struct ResourceUse {
  std::chrono::nanoseconds cpu_time{};
  std::uint64_t peak_bytes = 0;
};

/// Holds an executor and its descendants to a limit: in a cgroup where the launch names one, or
/// else by looking at their private memory, more often as it nears the limit.
class MemoryGuard {
 public:
  MemoryGuard() = default;
  MemoryGuard(const MemoryGuard&) = delete;
  MemoryGuard& operator=(const MemoryGuard&) = delete;
  virtual ~MemoryGuard() = default;

  /// The cgroup.procs that the first process must write itself into, or -1.
  [[nodiscard]] virtual int procs_descriptor() const { return -1; }
  virtual void watch(pid_t /*executor*/) {}
  virtual void limit(std::uint64_t bytes) = 0;

  /// When `check` is due.
  [[nodiscard]] virtual base::Deadline next_check() const { return base::never; }
  virtual void check() {}
  [[nodiscard]] virtual bool is_exceeded() const = 0;

  /// Kills them all at once, if it has a way to.
  virtual void end_all() {}

  /// At least this much was used.
  [[nodiscard]] virtual ResourceUse consumption() const = 0;
};

/// Throws std::system_error.
std::unique_ptr<MemoryGuard> make_memory_guard(const Launch& launch);

}  // namespace rfaas::node
