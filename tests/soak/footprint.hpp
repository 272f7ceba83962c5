#pragma once

#include <sys/types.h>

#include <chrono>
#include <cstdint>
#include <string>

namespace rfaas::soak {

/// What a process holds that could leak. Private mappings are not counted, since the C library
/// keeps arenas and stacks for reuse: they show as private memory.
struct Footprint {
  std::size_t descriptors = 0;
  std::size_t shared_mappings = 0;
  std::size_t threads = 0;
  std::size_t descendants = 0;

  static Footprint of(pid_t process);

  /// Once it has stopped changing.
  static Footprint at_rest(pid_t process);

  bool operator==(const Footprint&) const = default;
  [[nodiscard]] std::string text() const;
};

/// Throws unless the process comes to hold no more of anything than it did before.
void require_return(const std::string& name, pid_t process, const Footprint& before,
                    std::chrono::milliseconds limit);

}  // namespace rfaas::soak
