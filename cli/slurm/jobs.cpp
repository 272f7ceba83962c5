#include "cli/slurm/jobs.hpp"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cctype>
#include <charconv>
#include <optional>
#include <sstream>
#include <stdexcept>

#include "base/text.hpp"
#include "cli/slurm/tools.hpp"

namespace rfaas::cli::batch {
namespace {

/// A job is ours if it has this name, and a comment that is the mark and a resource manager.
constexpr std::string_view job_name = "rfaas-node";
constexpr std::string_view mark = "rfaas-slurm-1=";

constexpr std::string_view job_preamble = "#!/bin/sh\nname=$SLURMD_NODENAME-$SLURM_JOB_ID\n";

std::optional<std::uint32_t> leading_number(std::string_view text) {
  std::uint32_t number = 0;
  if (std::from_chars(text.begin(), text.end(), number).ec != std::errc{}) return std::nullopt;
  return number;
}

std::vector<std::string> about_own_jobs(std::string tool) {
  return {std::move(tool), fmt::format("--user={}", ::getuid()),
          fmt::format("--name={}", job_name)};
}

constexpr std::string_view columns = "%A|%T|%P|%N|%C|%L|%k|%r";

std::optional<Job> read_job(const std::string& line) {
  std::array<std::string, 8> fields;
  std::istringstream rest(line);
  for (std::string& field : fields) std::getline(rest, field, '|');
  auto& [id, state, partition, host, cores, time_left, comment, reason] = fields;
  const std::optional<JobId> number = leading_number(id);
  if (!number || !comment.starts_with(mark)) return std::nullopt;
  for (char& letter : state) {
    letter = static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
  }
  return Job{.id = *number,
             .state = state,
             .partition = partition,
             .node = host.empty() ? "" : fmt::format("{}-{}", host, *number),
             .cores = leading_number(cores).value_or(0),
             .time_left = time_left,
             .reason = reason == "None" ? "" : reason,
             .resource_manager = comment.substr(mark.size())};
}

}  // namespace

JobId submit(const Submission& submission) {
  const std::string address = to_string(submission.resource_manager);
  std::vector<std::string> command{"sbatch", "--output=rfaas-%j.out"};
  command.insert(command.end(), submission.sbatch_options.begin(), submission.sbatch_options.end());
  command.insert(command.end(),
                 {"--nodes=1", "--ntasks=1", "--parsable", fmt::format("--job-name={}", job_name),
                  fmt::format("--comment={}{}", mark, address), "/dev/stdin",
                  submission.manager_program, "--resource-manager=" + address});
  command.insert(command.end(), submission.manager_options.begin(),
                 submission.manager_options.end());

  // A site's wrapper around sbatch may print a notice first.
  const std::string output =
      run_tool(std::move(command), fmt::format("{}{}", job_preamble, manager_script));
  std::optional<JobId> id;
  std::istringstream lines(output);
  for (std::string line; std::getline(lines, line);) {
    if (const auto number = leading_number(line)) id = number;
  }
  if (id) return *id;
  throw std::runtime_error(
      fmt::format("sbatch named no job, and said \"{}\"", base::printable(output)));
}

std::vector<Job> own_jobs() {
  std::vector<std::string> command = about_own_jobs("squeue");
  command.insert(command.end(), {"--all", "--noheader", fmt::format("--format={}", columns)});
  std::istringstream lines(run_tool(std::move(command)));
  std::vector<Job> jobs;
  for (std::string line; std::getline(lines, line);) {
    if (std::optional<Job> job = read_job(line)) jobs.push_back(std::move(*job));
  }
  std::ranges::sort(jobs, {}, &Job::id);
  return jobs;
}

void cancel(std::span<const JobId> jobs) {
  if (jobs.empty()) return;  // With no id, scancel would take every job that its filters match.
  std::vector<std::string> command = about_own_jobs("scancel");
  command.emplace_back("--quiet");
  for (const JobId job : jobs) command.push_back(std::to_string(job));
  run_tool(std::move(command));
}

}  // namespace rfaas::cli::batch
