#pragma once

#include <map>

#include "server/executor_manager/sandbox/environment.hpp"

namespace rfaas::node {

// Laid out as an install is, so that the executor finds the transports' modules.
inline constexpr const char* executor_inside = "/rfaas/libexec/rfaas/executor";
inline constexpr const char* application_inside = "/rfaas/application";

/// The executor and those of its helpers that are there, each with its place in a sandbox.
std::map<std::filesystem::path, std::filesystem::path> program_files(const SandboxOptions& options);

/// The files in /dev that the transports need.
std::vector<std::filesystem::path> card_devices();

/// The first of these that is on the PATH. Throws Error if none is.
std::filesystem::path require_program(const Words& names, std::string_view sandbox);

/// Throws Error if the key or other leases' folders lie in any of these.
void check_exposure(const SandboxOptions& options,
                    const std::vector<std::filesystem::path>& exposed);

/// What the sandboxes with a file system of their own have in common.
class IsolatingSandbox : public Sandbox {
 public:
  explicit IsolatingSandbox(SandboxOptions options) : options_(std::move(options)) {
    check_exposure(options_, options_.exposed);
    check_exposure(options_, options_.writable);
  }

  [[nodiscard]] bool isolates() const final { return true; }

  void describe(const Folders& /*folders*/, wire::Load& load) const final {
    load.folder = application_inside;
    load.writable.emplace(options_.writable.begin(), options_.writable.end());
  }

 protected:
  /// The scratch folder is /tmp inside, so a file that is exposed from there leaves one in it.
  [[nodiscard]] std::vector<std::filesystem::path> mount_points(const Folders& folders) const {
    std::vector<std::filesystem::path> points;
    points.reserve(options_.exposed.size());
    for (const std::filesystem::path& path : options_.exposed) {
      points.push_back(folders.scratch / path.lexically_relative("/tmp"));
    }
    return points;
  }

  SandboxOptions options_;
};

}  // namespace rfaas::node
