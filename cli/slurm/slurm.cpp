#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <set>

#include "base/os/installation.hpp"
#include "cli/client_flags.hpp"
#include "cli/slurm/jobs.hpp"
#include "cli/slurm/run_in_job.hpp"
#include "cli/subcommands.hpp"
#include "common/control/key_file.hpp"
#include "common/program/log.hpp"
#include "common/reports/table.hpp"
#include "common/settings/executors_database.hpp"
#include "common/settings/spelling.hpp"

namespace rfaas::cli {
namespace {

namespace fs = std::filesystem;
using batch::Job;
using batch::JobId;
using program::Arguments;
using program::CommandLine;
using program::UsageError;

constexpr unsigned max_jobs = 10'000;

/// What makes a job one manager that can be found again.
constexpr std::array<std::string_view, 8> reserved_options{
    "--job-name", "--comment", "--nodes", "--ntasks", "--array", "--wrap", "--clusters", "--wait"};
constexpr std::string_view reserved_letters = "JNnaMW";

/// sbatch takes any unique start of a long option, and bundles of letters that have no value.
std::optional<std::string> reserved_in(std::string_view option) {
  if (option[1] != '-') {
    const std::size_t at = option.find_first_not_of("hHkOQsvV", 1);
    const bool reserved =
        at != std::string_view::npos && reserved_letters.find(option[at]) != std::string_view::npos;
    return reserved ? std::optional(std::string{'-', option[at]}) : std::nullopt;
  }
  const std::string_view name = option.substr(0, option.find('='));
  const auto* found = std::ranges::find_if(
      reserved_options, [&](std::string_view reserved) { return reserved.starts_with(name); });
  return found != reserved_options.end() ? std::optional(std::string(*found)) : std::nullopt;
}

void check_sbatch_option(std::string_view option) {
  if (option.size() < 2 || option[0] != '-' || option == "--") {
    throw UsageError(fmt::format(
        "--sbatch-option takes one option with its value, as in --sbatch-option=--qos=low, not {}",
        settings::shown(option)));
  }
  if (const auto name = reserved_in(option)) {
    throw UsageError(
        fmt::format("--sbatch-option cannot set {}: each job must be one manager, which start does "
                    "not wait for "
                    "and which list and stop can find",
                    *name));
  }
}

std::vector<std::string> sbatch_options(const Arguments& arguments) {
  std::vector<std::string> options;
  for (const std::string_view flag : {"partition", "time"}) {
    if (const auto value = arguments.text(flag)) {
      options.push_back(fmt::format("--{}={}", flag, *value));
    }
  }
  if (const auto cores = arguments.integer<std::uint32_t>("cores", 1, settings::max_node_cores)) {
    options.push_back(fmt::format("--cpus-per-task={}", *cores));
  }
  if (const auto memory = arguments.integer<std::uint64_t>("memory", 1, settings::max_memory_mib)) {
    options.push_back(fmt::format("--mem={}M", *memory));
  }
  for (const std::string& option : arguments.all("sbatch-option")) {
    check_sbatch_option(option);
    options.push_back(option);
  }
  return options;
}

/// A job that found no key would make a new one, which its resource manager would refuse.
fs::path owners_key(const Arguments& arguments) {
  fs::path file = fs::absolute(control::key_file_path(file_flag(arguments, "key-file")));
  if (control::read_key_file(file).identity != control::owner_identity) {
    throw std::runtime_error(
        fmt::format("{} is a tenant's key, and only the owner's can add nodes", file.string()));
  }
  return file;
}

batch::Submission submission_from(const Arguments& arguments) {
  const auto resource_manager = arguments.address("resource-manager");
  if (!resource_manager) throw UsageError("name the cluster with --resource-manager HOST:PORT");
  batch::Submission submission;
  submission.resource_manager = *resource_manager;
  submission.sbatch_options = sbatch_options(arguments);
  submission.manager_program = base::installation_root() / "bin/executor_manager";
  submission.manager_options = arguments.all("manager-option");
  submission.manager_options.push_back("--key-file=" + owners_key(arguments).string());
  const std::string& host = resource_manager->host;
  if (host.starts_with("127.") || host == "::1" || host == "localhost") {
    log::warning("{} is a loopback address, which jobs on other machines cannot reach", host);
  }
  return submission;
}

void report(const Arguments& arguments, const reports::Table& jobs, const std::string& text) {
  program::print(arguments.has("json") ? fmt::format("{{\"jobs\": {}}}\n", jobs.json()) : text);
}

void report_ids(const Arguments& arguments, std::span<const JobId> ids) {
  reports::Table table({"job"});
  std::string lines;
  for (const JobId id : ids) {
    table.add({id});
    lines += fmt::format("{}\n", id);
  }
  report(arguments, table, lines);
}

int start(program::Words words) {
  const Arguments arguments =
      CommandLine("rfaas slurm start", "Submits executor managers, and prints their jobs' ids.")
          .option("resource-manager", "HOST:PORT", "Where they register")
          .option("nodes", "N", "How many, each a job of its own (default: 1)")
          .option("cores", "N", "Cores for each (default: Slurm's)")
          .option("memory", "MIB", "Memory for each (default: Slurm's)")
          .option("partition", "NAME", "Where they run (default: Slurm's)")
          .option("time", "LIMIT", "As sbatch reads it, such as 90 (minutes) or 2:00:00")
          .option("sbatch-option", "OPTION", "Passed to sbatch; repeatable")
          .option("manager-option", "OPTION", "Passed to executor_manager; repeatable")
          .option("key-file", "FILE", "The owner's key, at a path that the nodes see too")
          .flag("json", "Print JSON")
          .parse(words);
  const unsigned count = arguments.integer<unsigned>("nodes", 1, max_jobs).value_or(1);
  const batch::Submission submission = submission_from(arguments);
  std::vector<JobId> ids;
  try {
    while (ids.size() < count) ids.push_back(batch::submit(submission));
  } catch (const std::exception& error) {
    if (ids.empty()) throw;
    report_ids(arguments, ids);
    throw std::runtime_error(fmt::format("{}; {} of the {} jobs were submitted, and carry on",
                                         error.what(), ids.size(), count));
  }
  report_ids(arguments, ids);
  return 0;
}

int list(program::Words words) {
  const Arguments arguments =
      CommandLine("rfaas slurm list", "Shows your jobs that rfaas slurm start made.")
          .flag("json", "Print JSON")
          .parse(words);
  const auto if_any = [](const std::string& text) {
    return text.empty() ? reports::Cell() : reports::Cell(text);
  };
  reports::Table table(
      {"job", "state", "node", "partition", "cores", "time_left", "resource_manager", "reason"});
  for (const Job& job : batch::own_jobs()) {
    table.add({job.id, job.state, if_any(job.node), job.partition, job.cores, job.time_left,
               job.resource_manager, if_any(job.reason)});
  }
  report(arguments, table, table.text());
  return 0;
}

int stop(program::Words words) {
  const Arguments arguments =
      CommandLine("rfaas slurm stop", "Cancels jobs that rfaas slurm start made. They drain first.")
          .rest("JOB", "Their ids (default: all of yours)")
          .flag("json", "Print JSON")
          .parse(words);
  const std::vector<std::string> named = arguments.all("JOB");
  std::set<std::string> unknown(named.begin(), named.end());
  std::vector<JobId> ids;
  for (const Job& job : batch::own_jobs()) {
    if (named.empty() || unknown.erase(std::to_string(job.id)) > 0) ids.push_back(job.id);
  }
  if (!unknown.empty()) {
    throw std::runtime_error(
        fmt::format("{} is not among the jobs that rfaas slurm list shows; nothing was stopped",
                    settings::shown(*unknown.begin())));
  }
  batch::cancel(ids);
  report_ids(arguments, ids);
  return 0;
}

}  // namespace

int slurm(program::Words words) {
  const std::string_view action = words.empty() ? std::string_view() : words.front();
  if (action == "run") return batch::run_in_job(words.subspan(1));
  if (action == "start") return start(words.subspan(1));
  if (action == "list") return list(words.subspan(1));
  if (action == "stop") return stop(words.subspan(1));
  const Arguments arguments =
      CommandLine("rfaas slurm", "Runs a cluster inside a Slurm job, or executor managers as jobs.")
          .positional("ACTION", "run, start, list or stop; each has its own --help")
          .parse(words.first(std::min<std::size_t>(words.size(), 1)));
  throw UsageError(fmt::format("{} is not an action; they are run, start, list and stop",
                               settings::shown(arguments.text("ACTION").value_or(""))));
}

}  // namespace rfaas::cli
