#include "server/executor_manager/delegated_cgroup.hpp"

#include <fmt/core.h>
#include <sys/stat.h>
#include <unistd.h>

#include "server/executor_manager/kernel_files.hpp"

namespace rfaas::node {
namespace {

namespace fs = std::filesystem;

constexpr const char* manager_leaf = "manager";

void move_back(const fs::path& folder) {
  write_text(folder / "cgroup.subtree_control", "-memory");
  write_text(folder / "cgroup.procs", "0");
  ::rmdir((folder / manager_leaf).c_str());
}

}  // namespace

DelegatedCgroup::DelegatedCgroup() {
  const fs::path own(line_after(read_text("/proc/self/cgroup"), "0::"));
  const fs::path folder = "/sys/fs/cgroup" / own.relative_path();
  if (read_text(folder / "cgroup.controllers").find("memory") == std::string::npos ||
      read_text(folder / "cgroup.procs") != fmt::format("{}\n", ::getpid()) ||
      ::mkdir((folder / manager_leaf).c_str(), S_IRWXU) != 0) {
    return;
  }
  if (write_text(folder / manager_leaf / "cgroup.procs", "0") &&
      write_text(folder / "cgroup.subtree_control", "+memory")) {
    folder_ = folder;
  } else {
    move_back(folder);
  }
}

DelegatedCgroup::~DelegatedCgroup() {
  if (!folder_.empty()) move_back(folder_);
}

}  // namespace rfaas::node
