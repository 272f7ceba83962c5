#include "server/executor_manager/delegated_cgroup.hpp"

#include <fmt/core.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/os/kernel_files.hpp"

namespace rfaas::node {
namespace {

namespace fs = std::filesystem;

constexpr const char* manager_leaf = "manager";

void move_back(const fs::path& folder) {
  base::write_text(folder / "cgroup.subtree_control", "-memory");
  base::write_text(folder / "cgroup.procs", "0");
  ::rmdir((folder / manager_leaf).c_str());
}

}  // namespace

DelegatedCgroup::DelegatedCgroup() {
  const fs::path own(base::line_after(base::read_text("/proc/self/cgroup"), "0::"));
  const fs::path folder = "/sys/fs/cgroup" / own.relative_path();
  if (base::read_text(folder / "cgroup.controllers").find("memory") == std::string::npos ||
      base::read_text(folder / "cgroup.procs") != fmt::format("{}\n", ::getpid()) ||
      ::mkdir((folder / manager_leaf).c_str(), S_IRWXU) != 0) {
    return;
  }
  if (base::write_text(folder / manager_leaf / "cgroup.procs", "0") &&
      base::write_text(folder / "cgroup.subtree_control", "+memory")) {
    folder_ = folder;
  } else {
    move_back(folder);
  }
}

DelegatedCgroup::~DelegatedCgroup() {
  if (!folder_.empty()) move_back(folder_);
}

}  // namespace rfaas::node
