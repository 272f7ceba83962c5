#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace rfaas::cli::batch {

/// Runs one of Slurm's commands, with no shell, and returns its stdout. Its stderr is ours.
/// Throws std::runtime_error if it is missing or fails.
std::string run_tool(std::vector<std::string> command, std::string_view input = {});

}  // namespace rfaas::cli::batch
