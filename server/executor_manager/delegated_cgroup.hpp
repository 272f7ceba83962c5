#pragma once

#include <filesystem>

namespace rfaas::node {

/// Makes this process's cgroup v2 a parent for its executors' cgroups, if it may write to that and
/// has it to itself. A parent may hold no process, so the manager moves into a child of it, and
/// back when this is destroyed.
class DelegatedCgroup {
 public:
  DelegatedCgroup();
  DelegatedCgroup(const DelegatedCgroup&) = delete;
  DelegatedCgroup& operator=(const DelegatedCgroup&) = delete;
  ~DelegatedCgroup();

  /// Empty if there is none.
  [[nodiscard]] const std::filesystem::path& folder() const { return folder_; }

 private:
  std::filesystem::path folder_;
};

}  // namespace rfaas::node
