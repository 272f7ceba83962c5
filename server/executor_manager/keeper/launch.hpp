#pragma once

#include <filesystem>
#include <string>
#include <vector>

namespace rfaas::node {

/// How to start one executor.
struct Launch {
  std::vector<std::string> command{};  ///< Starts with a program's full path.
  std::vector<std::string> environment{};
  std::filesystem::path scratch{};        ///< Its working folder, removed afterwards.
  std::filesystem::path parent_cgroup{};  ///< Empty if its memory has to be watched instead.

  /// The command starts the executor, and ends when that does.
  bool wrapped = false;
  /// If any, run when such a command had to be killed.
  std::vector<std::string> clean_up{};
};

}  // namespace rfaas::node
