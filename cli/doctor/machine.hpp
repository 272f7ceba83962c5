#pragma once

#include <filesystem>
#include <optional>

#include "cli/doctor/finding.hpp"
#include "rdmalib/transport/devices.hpp"

namespace rfaas::cli::checks {

/// What decides whether this machine can use verbs.
struct Machine {
  static Machine current();

  /// Whether an RDMA port is active and has an address.
  [[nodiscard]] bool has_rdma() const;

  std::filesystem::path root = "/";  ///< Where sys and dev are.
  std::vector<rdmalib::NetworkAddress> addresses{};
  std::optional<std::uint64_t> lockable_bytes{};  ///< Nothing if there is no limit.
};

/// Its devices, their links and the locked-memory limit. A port that cannot be used is only a
/// warning, since tcp still works, unless `needs_verbs` and no other can be.
Findings check_machine(const Machine& machine, bool needs_verbs);

}  // namespace rfaas::cli::checks
