#include "cli/slurm/run_in_job.hpp"

#include <algorithm>

#include "cli/client_flags.hpp"
#include "cli/slurm/job_cluster.hpp"

namespace rfaas::cli::batch {
namespace {

using namespace std::chrono_literals;

/// Slurm's SIGKILL follows its SIGTERM after 30 s by default, and the clean-up must come first.
constexpr auto time_for_the_command_to_end = 8s;

int wait_for(Child& command, JobCluster& cluster, SignalQueue& signals) {
  base::Deadline stop_at = base::never;
  while (!command.status()) {
    if (const auto signal = signals.next(stop_at)) {
      if (!signal->from_terminal || signal->number == SIGHUP) command.signal(signal->number);
      if (signal->number == SIGTERM || signal->number == SIGHUP) {
        stop_at = std::min(stop_at, base::after(time_for_the_command_to_end));
      }
    }
    if (base::Clock::now() >= stop_at) {
      cluster.stop();
      stop_at = base::never;
    }
  }
  return *command.status();
}

}  // namespace

int run_in_job(program::Words words) {
  const auto dashes = std::ranges::find(words, "--");
  const program::Arguments arguments =
      program::CommandLine("rfaas slurm run",
                           "Inside an allocation: starts a cluster on it, runs the command that "
                           "follows --, and cleans up.")
          .option("folder", "FOLDER", "Keep the key, the logs and the usage here; all nodes see it")
          .option("host", "HOST", "How the nodes reach this machine (default: as Slurm does)")
          .option("start-timeout", "SECONDS",
                  "How long the nodes may take to come up (default: 120)")
          .option("srun-option", "OPTION", "Passed to the srun of the managers; repeatable")
          .option("manager-option", "OPTION", "Passed to executor_manager; repeatable")
          .rest("-- COMMAND", "What to run, with its arguments")
          .parse({words.begin(), dashes});
  if (arguments.has("-- COMMAND") || words.end() - dashes < 2) {
    throw program::UsageError("put the command after --, as in rfaas slurm run -- ./program");
  }
  const std::string host = arguments.text("host").value_or("");
  if (arguments.has("host") && !settings::is_host(host)) {
    throw program::UsageError("--host takes a host's name or an IP address, with no port");
  }

  SignalQueue signals;
  JobCluster cluster({.folder = file_flag(arguments, "folder"),
                      .host = host,
                      .start_timeout = arguments.seconds("start-timeout", 1ms).value_or(120s),
                      .srun_options = arguments.all("srun-option"),
                      .manager_options = arguments.all("manager-option")},
                     signals);
  if (const auto signal = cluster.start()) return 128 + *signal;
  Child command({dashes + 1, words.end()}, {cluster.client_environment()});
  return wait_for(command, cluster, signals);
}

}  // namespace rfaas::cli::batch
