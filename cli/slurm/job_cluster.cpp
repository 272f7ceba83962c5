#include "cli/slurm/job_cluster.hpp"

#include <fmt/core.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cstdlib>
#include <fstream>
#include <regex>
#include <set>
#include <sstream>

#include "base/os/descriptor.hpp"
#include "base/os/files.hpp"
#include "base/os/installation.hpp"
#include "base/text.hpp"
#include "cli/manager_query.hpp"
#include "cli/slurm/jobs.hpp"
#include "cli/slurm/tools.hpp"
#include "common/program/log.hpp"
#include "common/wire/cluster_messages.hpp"

namespace rfaas::cli::batch {
namespace {

namespace fs = std::filesystem;
using namespace std::chrono_literals;
using base::Clock;
using Lines = std::vector<std::string>;

constexpr auto pause_between_looks = 50ms;
constexpr std::string_view step_mark = "rfaas step ";

/// A manager that found no key would make one of its own. The usage journal stays with the job.
constexpr std::string_view step_preamble = R"(echo "rfaas step $SLURM_STEP_ID on $SLURMD_NODENAME"
[ -z "$SLINGSHOT_VNIS" ] || env | sed -n "s/^SLINGSHOT_/rfaas on $SLURMD_NODENAME has &/p"
if [ ! -r "$RFAAS_KEY_FILE" ]; then
  echo "cannot read $RFAAS_KEY_FILE: name a folder that every node sees, with --folder"
  exit 1
fi
export XDG_STATE_HOME="${RFAAS_KEY_FILE%/*}"
name=$SLURMD_NODENAME
)";

std::string variable(const char* name) {
  const char* value = ::secure_getenv(name);
  return value != nullptr ? value : "";
}

Lines lines_of(std::istream&& text) {
  Lines lines;
  for (std::string line; std::getline(text, line);) lines.push_back(line);
  return lines;
}

/// The word that follows `label` in the first line that has it.
std::string word_after(const Lines& lines, std::string_view label) {
  for (const std::string& line : lines) {
    if (const std::size_t at = line.find(label); at != std::string::npos) {
      const std::string rest = line.substr(at + label.size());
      return rest.substr(0, rest.find(' '));
    }
  }
  return {};
}

std::string quote_end(const Lines& lines) {
  constexpr std::size_t most = 8;
  std::string text;
  for (const std::string& line : std::span(lines).last(std::min(lines.size(), most))) {
    text += "\n  " + base::printable(line);
  }
  return text.empty() ? "\n  (nothing)" : text;
}

/// The job's own options for tasks would give the step too many of them, or too few CPUs.
std::vector<std::string> step_environment() {
  return environment_without(
      {"SLURM_NTASKS", "SLURM_NPROCS=", "SLURM_CPUS_PER_TASK=", "SRUN_CPUS_PER_TASK=",
       "SLURM_TRES_PER_TASK=", "SLURM_GPUS_PER_TASK=", "SLURM_DISTRIBUTION=", "SLURM_CPU_BIND",
       "SLURM_EXACT=", "SLURM_EXCLUSIVE=", "SLURM_HINT=", "RFAAS_KEY_FILE="});
}

/// On Slingshot, steps can talk to each other only on the job's own virtual network, and each has
/// to ask for it. Slurm refuses a step that asks for what the site has not allowed. Empty on other
/// networks.
std::string network_options() {
  const std::string config = run_tool({"scontrol", "show", "config"});
  if (config.find("switch/hpe_slingshot") == std::string::npos) return {};
  const auto allows = [&](const std::string& option) {
    return std::regex_search(
        config, std::regex("[ ,]" + option + R"((=all|=user)?[,\s])", std::regex::icase));
  };
  if (!allows("job_vni")) {
    log::warning(
        "this Slurm's SwitchParameters lack job_vni, so calls between nodes may go over tcp");
    return {};
  }
  const std::string given = variable("SLURM_NETWORK");
  return given + (given.empty() ? "" : ",") + "job_vni" +
         (allows("single_node_vni") ? ",single_node_vni" : "");
}

std::vector<std::string> srun_on(std::size_t nodes) {
  return {"srun",
          "--overlap",
          "--export=ALL",
          "--mpi=none",
          "--input=none",
          fmt::format("--nodes={}", nodes),
          fmt::format("--ntasks={}", nodes),
          "--ntasks-per-node=1"};
}

}  // namespace

JobCluster::JobCluster(JobClusterOptions options, SignalQueue& signals)
    : options_(std::move(options)), signals_(signals), job_(variable("SLURM_JOB_ID")) {
  const std::string node_list = variable("SLURM_JOB_NODELIST");
  if (job_.empty() || node_list.empty()) {
    throw std::runtime_error(
        "this is not inside a Slurm allocation: run it from an sbatch script, or under salloc");
  }
  nodes_ = lines_of(std::istringstream(run_tool({"scontrol", "show", "hostnames", node_list})));
  if (nodes_.empty()) throw std::runtime_error("Slurm names no node in " + node_list);
  network_ = network_options();
}

// --- Starting.

std::optional<int> JobCluster::start() {
  if (options_.folder.empty()) {
    std::string name = base::state_folder() / fmt::format("job-{}-XXXXXX", job_);
    if (::mkdtemp(name.data()) == nullptr) base::throw_errno("make " + name);
    options_.folder = name;
    owns_folder_ = true;
  }
  options_.folder = fs::absolute(options_.folder);
  fs::create_directories(options_.folder);
  address_.host = options_.host.empty() ? find_host() : options_.host;

  const base::Deadline deadline = base::after(options_.start_timeout);
  if (const auto signal = start_resource_manager(deadline)) return signal;
  start_nodes();
  return wait_for_nodes(deadline);
}

/// On a login node, Slurm knows the address only as the one that an srun has come from.
std::string JobCluster::find_host() const {
  std::string host;
  if (const std::string node = variable("SLURMD_NODENAME"); !node.empty()) {
    host = word_after(lines_of(std::istringstream(run_tool({"scontrol", "show", "node", node}))),
                      "NodeAddr=");
  } else {
    std::vector<std::string> command = srun_on(1);
    command.insert(command.end(), options_.srun_options.begin(), options_.srun_options.end());
    command.insert(command.end(), {"sh", "-c", "echo launched_from=$SLURM_LAUNCH_NODE_IPADDR"});
    host = word_after(
        lines_of(std::istringstream(run_tool(std::move(command), {}, step_environment()))),
        "launched_from=");
  }
  if (settings::is_host(host)) return host;
  throw std::runtime_error("Slurm does not say how the nodes reach this machine: give --host");
}

std::optional<int> JobCluster::start_resource_manager(base::Deadline deadline) {
  const fs::path log = options_.folder / "resource_manager.log";
  const bool ipv6 = address_.host.find(':') != std::string::npos;
  resource_manager_.emplace(
      std::vector<std::string>{base::installation_root() / "bin/resource_manager",
                               ipv6 ? "--listen=[::]:0" : "--listen=0.0.0.0:0",
                               "--http=127.0.0.1:0", "--key-file", options_.folder / "key",
                               "--usage-database", options_.folder / "usage.db"},
      Child::Options{environment_without({}), log});
  while (true) {
    const bool gave_up = resource_manager_->status() || Clock::now() >= deadline;
    const Lines lines = lines_of(std::ifstream(log));
    // The next line shows that this one is whole.
    if (!word_after(lines, "http on ").empty()) {
      address_.port = settings::parse_address(word_after(lines, "listening on ")).port;
      return std::nullopt;
    }
    if (gave_up) {
      throw std::runtime_error("the resource manager did not start. Its log ends:" +
                               quote_end(lines));
    }
    if (const auto signal = signals_.next(base::after(10ms))) return signal->number;
  }
}

void JobCluster::start_nodes() {
  std::vector<std::string> command = srun_on(nodes_.size());
  // One node that ends takes no other with it.
  command.insert(command.end(), {"--job-name=rfaas-nodes", "--cpu-bind=none", "--label",
                                 "--kill-on-bad-exit=0", "--wait=0", "--no-kill"});
  if (!network_.empty()) command.push_back("--network=" + network_);
  command.insert(command.end(), options_.srun_options.begin(), options_.srun_options.end());
  command.insert(command.end(), {"sh", "-c", fmt::format("{}{}", step_preamble, manager_script),
                                 "sh", base::installation_root() / "bin/executor_manager",
                                 "--resource-manager=" + to_string(address_)});
  command.insert(command.end(), options_.manager_options.begin(), options_.manager_options.end());
  std::vector<std::string> environment = step_environment();
  environment.push_back("RFAAS_KEY_FILE=" + (options_.folder / "key").string());
  step_.emplace(std::move(command), Child::Options{environment, options_.folder / "nodes.log"});
}

std::optional<int> JobCluster::wait_for_nodes(base::Deadline deadline) {
  ManagerQuery query(address_, options_.folder / "key");
  while (true) {
    const bool step_has_ended = step_->status().has_value();
    std::set<std::string> up;
    for (const wire::NodeRow& row : query.list(wire::ListNodes{})) {
      if (row.state == wire::NodeState::Up) up.insert(row.name);
    }
    if (up.size() >= nodes_.size()) return std::nullopt;

    // srun says so when a task ends. The others get a moment more, so as not to be blamed too.
    if (std::ranges::any_of(
            lines_of(std::ifstream(options_.folder / "nodes.log")),
            [](const std::string& line) { return line.starts_with("srun: error"); })) {
      deadline = std::min(deadline, base::after(3s));
    }
    if (step_has_ended || Clock::now() >= deadline) {
      Lines missing = nodes_;
      std::erase_if(missing, [&](const std::string& node) { return up.contains(node); });
      throw std::runtime_error(explain(missing));
    }
    if (const auto signal = signals_.next(base::after(pause_between_looks))) return signal->number;
  }
}

/// srun puts the task's number before each line, and a task's first line names its node.
std::string JobCluster::explain(const Lines& missing) const {
  constexpr std::size_t most_quoted = 4;
  const Lines log = lines_of(std::ifstream(options_.folder / "nodes.log"));
  std::string text = fmt::format("{} of {} nodes did not come up: {}", missing.size(),
                                 nodes_.size(), fmt::join(missing, ", "));
  for (const std::string& node : std::span(missing).first(std::min(missing.size(), most_quoted))) {
    Lines own;
    std::string label;
    for (const std::string& line : log) {
      if (!label.empty() && line.starts_with(label)) own.push_back(line.substr(label.size()));
      const std::size_t at = line.find(step_mark);
      if (at != std::string::npos && line.ends_with(" on " + node)) label = line.substr(0, at);
    }
    text += fmt::format("\nThe log of {} ends:{}", node, quote_end(own));
  }
  Lines of_srun = log;
  std::erase_if(of_srun, [](const std::string& line) { return !line.starts_with("srun"); });
  return of_srun.empty() ? text : text + "\nSlurm said:" + quote_end(of_srun);
}

std::vector<std::string> JobCluster::client_environment() const {
  std::vector<std::string> environment =
      environment_without({"RFAAS_RESOURCE_MANAGER=", "RFAAS_KEY_FILE="});
  const auto set = [&](const std::string& assignment) {
    const std::string start = assignment.substr(0, assignment.find('=') + 1);
    std::erase_if(environment, [&](const std::string& old) { return old.starts_with(start); });
    environment.push_back(assignment);
  };
  if (!network_.empty()) {
    set("SLURM_NETWORK=" + network_);  // For a command that starts steps of its own.
    // A batch script has no access to the network. It borrows that of the manager on its node.
    const std::string mark = fmt::format("rfaas on {} has ", variable("SLURMD_NODENAME"));
    for (const std::string& line : lines_of(std::ifstream(options_.folder / "nodes.log"))) {
      if (const std::size_t at = line.find(mark); at != std::string::npos)
        set(line.substr(at + mark.size()));
    }
  }
  environment.push_back("RFAAS_RESOURCE_MANAGER=" + to_string(address_));
  environment.push_back("RFAAS_KEY_FILE=" + (options_.folder / "key").string());
  return environment;
}

// --- Stopping.

/// Ctrl-C cuts the wait short.
void JobCluster::wait_for_end(Child& child, Clock::duration limit) {
  const base::Deadline deadline = base::after(limit);
  while (!child.status() && Clock::now() < deadline) {
    if (const auto signal = signals_.next(deadline); signal && signal->number == SIGINT) return;
  }
}

/// srun would pass a SIGTERM on as SIGKILL, and the managers could not clean up.
void JobCluster::stop_nodes() {
  if (!step_ || step_->status()) return;
  const std::string step =
      word_after(lines_of(std::ifstream(options_.folder / "nodes.log")), step_mark);
  try {
    if (!step.empty()) {
      run_tool({"scancel", "--quiet", "--signal=TERM", fmt::format("{}.{}", job_, step)});
      wait_for_end(*step_, 15s);
    }
  } catch (const std::runtime_error& error) {
    log::warning("{}", error.what());
  }
  step_->signal(SIGTERM);
  wait_for_end(*step_, 3s);
}

/// The nodes go first, so that the resource manager records all that they report.
void JobCluster::stop() noexcept {
  try {
    stop_nodes();
    if (resource_manager_) {
      resource_manager_->signal(SIGTERM);
      wait_for_end(*resource_manager_, 3s);
    }
    step_.reset();
    resource_manager_.reset();
    if (std::exchange(owns_folder_, false)) fs::remove_all(options_.folder);
  } catch (const std::exception& error) {
    log::warning("cannot clean up: {}", error.what());
  }
}

}  // namespace rfaas::cli::batch
