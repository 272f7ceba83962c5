#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "cli/slurm/child.hpp"
#include "common/settings/address.hpp"

namespace rfaas::cli::batch {

struct JobClusterOptions {
  std::filesystem::path
      folder;        ///< For the key, the logs and the usage. If empty, a temporary one.
  std::string host;  ///< How the nodes reach this machine. If empty, Slurm is asked.
  std::chrono::milliseconds start_timeout{};
  std::vector<std::string> srun_options;
  std::vector<std::string> manager_options;
};

/// A resource manager on this machine, and one step of the present Slurm job that runs an executor
/// manager on each of its nodes.
class JobCluster {
 public:
  /// Throws std::runtime_error outside an allocation.
  JobCluster(JobClusterOptions options, SignalQueue& signals);
  JobCluster(const JobCluster&) = delete;
  JobCluster& operator=(const JobCluster&) = delete;
  ~JobCluster() { stop(); }

  /// Returns when every node is up, or else with the signal that came first. Throws
  /// std::runtime_error, which names the nodes that did not come up.
  std::optional<int> start();

  /// This process's environment, with what a client needs to find the cluster.
  [[nodiscard]] std::vector<std::string> client_environment() const;

  /// Ends the managers, and removes a temporary folder.
  void stop() noexcept;

 private:
  [[nodiscard]] std::string find_host() const;
  std::optional<int> start_resource_manager(base::Deadline deadline);
  void start_nodes();
  std::optional<int> wait_for_nodes(base::Deadline deadline);
  [[nodiscard]] std::string explain(const std::vector<std::string>& missing) const;
  void stop_nodes();
  void wait_for_end(Child& child, base::Clock::duration limit);

  JobClusterOptions options_;
  SignalQueue& signals_;
  std::string job_;
  std::string network_;  ///< For srun --network, if it is needed.
  std::vector<std::string> nodes_;
  bool owns_folder_ = false;
  settings::Address address_;
  std::optional<Child> resource_manager_;
  std::optional<Child> step_;
};

}  // namespace rfaas::cli::batch
