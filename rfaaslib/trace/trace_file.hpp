#pragma once

#include <string>
#include <string_view>

#include "base/os/descriptor.hpp"
#include "base/os/locks.hpp"

namespace rfaas::detail {

/// A file in Chrome's JSON trace format, which all of a process's leases share. It is a whole
/// document after each write, so it can be opened while the program runs. Thread-safe.
class TraceFile {
 public:
  /// The first use of a path empties the file. In the path, "%p" stands for the process's id.
  /// Throws std::system_error.
  static TraceFile& at(std::string path);

  explicit TraceFile(const std::string& path);

  /// A number for a lease's group of rows.
  unsigned next_group() { return ++groups_; }

  /// Each event starts with a comma. Throws std::runtime_error, also once the file is as large as a
  /// viewer can take.
  void append(std::string events) RFAAS_EXCLUDES(mutex_);

 private:
  std::string path_;
  base::Descriptor file_;
  std::atomic<unsigned> groups_{0};
  base::Mutex mutex_;
  off_t size_ RFAAS_GUARDED_BY(mutex_) = 0;  // Without the closing brackets.
};

}  // namespace rfaas::detail
