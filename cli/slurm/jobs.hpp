#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "common/settings/address.hpp"

/// Executor managers as Slurm jobs, one each, so that Slurm can take any one back by itself.
namespace rfaas::cli::batch {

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
