#pragma once

#include <filesystem>
#include <string>
#include <vector>

namespace rfaas::node {

/// An executor's folders on the node.
struct Folders {
  std::filesystem::path scratch{};      ///< Its working folder, whose name is its own.
  std::filesystem::path application{};  ///< Its library and files.
};

/// How to start one executor.
struct Launch {
  std::vector<std::string> command{};  ///< Starts with a program's full path.
  std::vector<std::string> environment{};
  Folders folders{};              ///< They are removed afterwards.
  std::filesystem::path cache{};  ///< So is this one, if the manager has been killed.
  std::vector<std::filesystem::path> mount_points{};  ///< What a sandbox itself puts in scratch.
  std::filesystem::path parent_cgroup{};  ///< Empty if its memory has to be watched instead.

  /// The command starts the executor, and ends when that does. `Sandbox::isolates` decides this.
  bool wrapped = false;
  /// If any, run when such a command had to be killed.
  std::vector<std::string> clean_up{};
};

}  // namespace rfaas::node
