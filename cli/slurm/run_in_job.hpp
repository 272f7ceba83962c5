#pragma once

#include "common/program/main.hpp"

namespace rfaas::cli::batch {

/// `rfaas slurm run`. Returns the status of its command.
int run_in_job(program::Words words);

}  // namespace rfaas::cli::batch
