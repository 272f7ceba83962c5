#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "common/settings/address.hpp"

/// Executor managers as Slurm jobs, one each, so that Slurm can take any one back by itself.
namespace rfaas::cli::batch {

/// Runs a manager called $name on what Slurm has allocated on this node. Whatever a user wrote
/// arrives as its arguments, so that neither the shell nor sbatch reads it. The manager takes the
/// shell's place, and so gets Slurm's SIGTERM itself. On a wildcard address it registers under the
/// address by which it reached the resource manager.
inline constexpr std::string_view manager_script = R"(program=$1
shift
memory=${SLURM_MEM_PER_NODE:-$((${SLURM_MEM_PER_CPU:-0} * SLURM_CPUS_ON_NODE))}
[ "$memory" = 0 ] || set -- "--memory=$memory" "$@"
everywhere=0.0.0.0
if grep -qsx 0 /proc/sys/net/ipv6/bindv6only; then everywhere='[::]'; fi
exec "$program" "--listen=$everywhere:0" "--cores=$SLURM_CPUS_ON_NODE" "--name=$name" "$@"
)";

using JobId = std::uint32_t;

struct Submission {
  settings::Address resource_manager;
  std::vector<std::string> sbatch_options;
  std::string manager_program;
  std::vector<std::string> manager_options;
};

struct Job {
  JobId id = 0;
  std::string state;  ///< Slurm's word, in lower case.
  std::string partition;
  std::string node;  ///< What the resource manager calls it. Empty until it runs.
  std::uint32_t cores = 0;
  std::string time_left;
  std::string reason;  ///< Why it waits, if it does.
  std::string resource_manager;
};

JobId submit(const Submission& submission);

/// Those that `submit` made for this user and that have not ended, by their ids.
std::vector<Job> own_jobs();

void cancel(std::span<const JobId> jobs);

}  // namespace rfaas::cli::batch
