#include "server/executor_manager/sandbox/isolation.hpp"

#include <fmt/core.h>
#include <fmt/ranges.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <sstream>

#include "base/os/kernel_files.hpp"
#include "rdmalib/transport/backend.hpp"
#include "rfaas/error.hpp"
#include "server/executor_manager/files/folders.hpp"

namespace rfaas::node {

namespace {

namespace fs = std::filesystem;

/// Empty if it is not on the PATH.
fs::path find_program(const std::string& name) {
  if (name.find('/') != std::string::npos) {
    return ::access(name.c_str(), X_OK) == 0 ? fs::absolute(name) : fs::path();
  }
  const char* path = std::getenv("PATH");
  std::istringstream folders(path != nullptr ? path : "/usr/local/bin:/usr/bin:/bin");
  for (std::string folder; std::getline(folders, folder, ':');) {
    const fs::path program = fs::path(folder) / name;
    if (program.is_absolute() && ::access(program.c_str(), X_OK) == 0) return program;
  }
  return {};
}

void refuse_to_expose(const fs::path& secret, const std::vector<fs::path>& exposed) {
  const fs::path real = fs::weakly_canonical(secret);
  for (const fs::path& path : exposed) {
    const fs::path relative = real.lexically_relative(fs::weakly_canonical(path));
    if (relative.empty() || *relative.begin() == "..") continue;
    throw Error(ErrorCode::InvalidSettings,
                fmt::format("the sandbox would see {}, which lies in {} (keep the two apart)",
                            secret.string(), path.string()));
  }
}

}  // namespace

std::map<fs::path, fs::path> program_files(const SandboxOptions& options) {
  std::map<fs::path, fs::path> files{{options.executor, executor_inside}};
  const auto add = [&](std::string_view name) {
    const fs::path file = options.executor.parent_path() / name;
    if (fs::is_regular_file(file)) files[file] = fs::path(executor_inside).parent_path() / name;
  };
  add("symbolizer");
  for (const rdmalib::Backend& backend : rdmalib::backends()) add(backend.module);
  return files;
}

std::vector<fs::path> card_devices() {
  std::vector<fs::path> devices;
  for (const fs::path& path : base::children("/dev")) {
    const std::string name = path.filename();
    const std::string stem = name.substr(0, name.find_last_not_of("0123456789") + 1);
    const auto uses_it = [&](const rdmalib::Backend& backend) {
      return std::ranges::count(backend.device_files, stem) > 0;
    };
    if (std::ranges::any_of(rdmalib::backends(), uses_it)) devices.push_back(path);
  }
  return devices;
}

fs::path require_program(const Words& names, std::string_view sandbox) {
  for (const std::string& name : names) {
    if (fs::path program = find_program(name); !program.empty()) return program;
  }
  throw Error(ErrorCode::InvalidSettings,
              fmt::format("the {} sandbox is not available: there is no {} on the PATH (install "
                          "it, or choose another --sandbox)",
                          sandbox, fmt::join(names, " or ")));
}

void check_exposure(const SandboxOptions& options, const std::vector<fs::path>& exposed) {
  if (!options.key_file.empty()) refuse_to_expose(options.key_file, exposed);
  refuse_to_expose(temporary_folder(), exposed);
}

}  // namespace rfaas::node
