#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace rfaas::cli::batch {

/// This process's variables, but for those whose NAME=VALUE starts with one of these.
std::vector<std::string> environment_without(std::initializer_list<std::string_view> starts);

/// The same without those that would change what our sbatch, squeue and scancel do.
std::vector<std::string> tool_environment();

/// For exec, with a null at the end.
std::vector<char*> pointers_to(std::vector<std::string>& words);

/// Runs one of Slurm's commands, with no shell, and returns its stdout. Its stderr is ours.
/// Throws std::runtime_error if it is missing or fails.
std::string run_tool(std::vector<std::string> command, std::string_view input = {},
                     std::vector<std::string> environment = tool_environment());

}  // namespace rfaas::cli::batch
