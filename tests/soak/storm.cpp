#include <fmt/core.h>
#include <sys/syscall.h>

#include <csignal>
#include <map>

#include "base/os/kernel.hpp"
#include "base/text.hpp"
#include "common/program/main.hpp"
#include "tests/soak/cluster.hpp"
#include "tests/support/inspect.hpp"

namespace rfaas::soak {
namespace {

enum class Victim : std::uint8_t { Executor, Node, ResourceManager, Client };
constexpr std::array victim_names{"executor", "executor manager", "resource manager", "client"};

struct Fault {
  Victim victim;
  int signal;
};

constexpr std::array<std::pair<ErrorCode, const char*>, 7> expected_errors{
    {{ErrorCode::OutputTooSmall, "OutputTooSmall"},
     {ErrorCode::FunctionFailed, "FunctionFailed"},
     {ErrorCode::FunctionCrashed, "FunctionCrashed"},
     {ErrorCode::ExecutorLost, "ExecutorLost"},
     {ErrorCode::Timeout, "Timeout"},
     {ErrorCode::Cancelled, "Cancelled"},
     {ErrorCode::LeaseEnded, "LeaseEnded"}}};

constexpr unsigned node_count = 3;

/// Strikes the parties of a cluster, and watches that every step of its clients ends.
class Storm {
 public:
  explicit Storm(const Settings& settings)
      : settings_(settings), random_(settings.seed), cluster_(settings, node_count) {}

  void run(std::uint64_t calls, std::uint64_t faults) {
    cluster_.require_full_capacity();
    const std::vector<Footprint> idle = cluster_.footprints();
    start_clients();
    watch_until([] {
      return std::ranges::all_of(board().slots,
                                 [](const ClientSlot& slot) { return slot.leases > 0; });
    });

    const Clock::time_point onset = Clock::now();
    board().phase = Phase::Storm;
    for (std::uint64_t done = 0; done < faults; ++done) {
      const Clock::time_point due = Clock::now() + random_.up_to(settings_.peer_timeout);
      watch_until([&] { return Clock::now() >= due && board().correct >= calls / faults * done; });
      const Fault fault = draw_fault();
      watch_until([&] { return strike(fault); });
      ++struck_[{fault.victim, fault.signal}];
    }
    watch_until([&] { return repairs_.empty() && board().correct >= calls; });
    const Clock::duration time = Clock::now() - onset;

    board().phase = Phase::After;
    watch_until([this] {
      return std::ranges::none_of(clients_, [](Party& one) { return one.process().running(); });
    });
    for (Party& client : clients_) client.require_clean_end({});
    cluster_.require_full_capacity();
    cluster_.require_footprints(idle);
    cluster_.shut_down();
    report(faults, time);
  }

  [[nodiscard]] std::string last_words() {
    std::string text;
    for (const Party& server : cluster_.servers()) text += server.last_words();
    for (const Party& client : clients_) text += client.last_words();
    return text + "--- the latest faults\n" + diary_;
  }

 private:
  void start_clients() {
    for (unsigned slot = 0; slot < client_count; ++slot) {
      start(clients_.emplace_back(
          fmt::format("client {}", slot),
          test::Words{std::filesystem::read_symlink("/proc/self/exe"), "--client-of",
                      cluster_.address(), "--slot", std::to_string(slot), "--transport",
                      std::string(to_string(settings_.transport)), "--peer-timeout",
                      settings_.timeout_in_seconds()}));
    }
  }

  void start(Party& client) { client.start({"--seed", std::to_string(random_.word() >> 1U)}); }

  // --- Watching.

  void watch_until(const std::function<bool()>& condition) {
    while (true) {
      while (!repairs_.empty() && repairs_.begin()->first <= Clock::now()) {
        repairs_.extract(repairs_.begin()).mapped()();
      }
      for (Party& server : cluster_.servers()) server.require_alive();
      for (unsigned slot = 0; slot < client_count; ++slot) watch_client(slot);
      watch_progress();
      if (condition()) return;
      std::this_thread::sleep_for(5ms);
    }
  }

  void watch_client(unsigned index) {
    if (board().phase != Phase::After) clients_[index].require_alive();
    if (!clients_[index].started() || !clients_[index].process().running()) return;
    const ClientSlot& slot = board().slots[index];
    const Clock::time_point oldest_allowed = Clock::now() - settings_.bound();
    for (const Step& step : slot.steps) {
      const Clock::time_point since = step.since;
      if (since == Clock::time_point()) continue;
      if (std::max(since, slot.held_until.load()) >= oldest_allowed) continue;
      throw std::runtime_error(fmt::format(
          "{} has waited more than {} for {}", clients_[index].name(),
          base::format_duration(settings_.bound()),
          std::string(step.name.begin(), std::find(step.name.begin(), step.name.end(), '\0'))));
    }
  }

  void watch_progress() {
    if (board().repeats > 0) throw std::runtime_error("a call with no retries ran twice");
    const std::uint64_t correct = board().correct;
    if (std::exchange(correct_, correct) != correct) progressed_ = Clock::now();
    if (Clock::now() > progressed_ + 2 * settings_.bound()) {
      throw std::runtime_error("no call has succeeded for " +
                               base::format_duration(2 * settings_.bound()));
    }
  }

  // --- Striking.

  /// From a shuffled deck, so that eight faults are one of each kind.
  Fault draw_fault() {
    if (deck_.empty()) {
      for (const Victim victim :
           {Victim::Executor, Victim::Node, Victim::ResourceManager, Victim::Client}) {
        deck_.insert(deck_.end(), {{victim, SIGKILL}, {victim, SIGSTOP}});
      }
      random_.shuffle(deck_);
    }
    const Fault fault = deck_.back();
    deck_.pop_back();
    return fault;
  }

  /// False if the party that it picked is not there to be struck.
  bool strike(const Fault& fault) {
    Party& node = cluster_.servers()[random_.from_one_to(node_count)];
    switch (fault.victim) {
      case Victim::Executor:
        return node.started() && strike_executor(node, fault.signal);
      case Victim::Node:
        return strike_server(node, fault.signal);
      case Victim::ResourceManager:
        return strike_server(cluster_.servers().front(), fault.signal);
      default:
        // Client 0 is only ever stopped, so that its leaks add up over the whole run.
        return strike_client(fault.signal == SIGKILL ? random_.from_one_to(client_count - 1)
                                                     : random_.below(client_count),
                             fault.signal);
    }
  }

  bool strike_server(Party& server, int signal) {
    return strike_party(server, signal, [&server] { server.start(); }, [] {});
  }

  bool strike_client(std::size_t index, int signal) {
    Party& client = clients_[index];
    ClientSlot& slot = board().slots[index];
    if (client.struck) return false;
    slot.held_until = base::never;
    const auto restart = [this, &client, &slot] {
      for (Step& step : slot.steps) step.since = Clock::time_point();
      start(client);
    };
    return strike_party(client, signal, restart, [&slot] { slot.held_until = Clock::now(); });
  }

  bool strike_party(Party& party, int signal, const std::function<void()>& restart,
                    const std::function<void()>& then) {
    if (std::exchange(party.struck, true)) return false;
    if (signal == SIGKILL) {
      party.kill();
    } else {
      party.process().signal(SIGSTOP);
    }
    repair_later(party.name(), signal, [&party, restart, then] {
      if (party.started()) {
        party.process().signal(SIGCONT);
      } else {
        restart();
      }
      party.struck = false;
      then();
    });
    return true;
  }

  /// A spare one counts too. A pidfd cannot come to mean another process before the repair.
  bool strike_executor(Party& node, int signal) {
    std::vector<pid_t> processes = test::descendants(node.process().id());
    random_.shuffle(processes);
    for (const pid_t process : processes) {
      const auto handle = std::make_shared<base::Descriptor>(
          static_cast<int>(::syscall(SYS_pidfd_open, process, 0)));
      const auto send = [handle](int number) {
        return ::syscall(SYS_pidfd_send_signal, handle->get(), number, nullptr, 0) == 0;
      };
      if (test::read_file(fmt::format("/proc/{}/comm", process)) != "executor\n") continue;
      if (!send(signal)) continue;
      repair_later("an executor of " + node.name(), signal, [send] { send(SIGCONT); });
      return true;
    }
    return false;
  }

  /// A stop ends as often before the others give up on the party as after.
  void repair_later(const std::string& who, int signal, std::function<void()> repair) {
    const Clock::duration time =
        random_.up_to((signal == SIGKILL ? 1 : 2) * settings_.peer_timeout);
    repairs_.emplace(Clock::now() + time, std::move(repair));
    diary_ += fmt::format("{:.3f} s: {} is {} for {}\n", (Clock::now() - born_) / 1.0s, who,
                          signal == SIGKILL ? "dead" : "stopped", base::format_duration(time));
    if (diary_.size() > 1000) diary_.erase(0, diary_.find('\n') + 1);
  }

  void report(std::uint64_t faults, Clock::duration time) const {
    const Board& counts = board();
    std::uint64_t leases = 0;
    for (const ClientSlot& slot : counts.slots) leases += slot.leases;
    std::string text = fmt::format(
        "{} right results on {} in {}, with {} leases, {} faults and {} mishaps of the clients' "
        "own\n",
        counts.correct.load(), to_string(settings_.transport), base::format_duration(time), leases,
        faults, counts.provocations.load());
    for (const auto& [kind, count] : struck_) {
      text += fmt::format("  {} {}: {}\n", victim_names[static_cast<std::size_t>(kind.first)],
                          kind.second == SIGKILL ? "killed" : "stopped", count);
    }
    for (const auto& [code, name] : expected_errors) {
      text += fmt::format("  calls that rightly ended with {}: {}\n", name,
                          counts.errors[static_cast<std::size_t>(code)].load());
    }
    text += fmt::format("  calls that were withdrawn from a worker: {}\n", counts.withdrawn.load());
    program::print(text + fmt::format("the longest step took {}, and its bound is {}\n",
                                      base::format_duration(counts.longest_step.load()),
                                      base::format_duration(settings_.bound())));
  }

  Settings settings_;
  Random random_;
  Cluster cluster_;
  std::deque<Party> clients_;
  std::vector<Fault> deck_;
  std::multimap<Clock::time_point, std::function<void()>> repairs_;
  std::map<std::pair<Victim, int>, std::uint64_t> struck_;
  std::string diary_;
  std::uint64_t correct_ = 0;
  Clock::time_point born_ = Clock::now();
  Clock::time_point progressed_ = born_;
};

}  // namespace

void run_storm(const Settings& settings, std::uint64_t calls, std::uint64_t faults) {
  Storm storm(settings);
  try {
    storm.run(calls, faults);
  } catch (const std::exception& error) {
    throw std::runtime_error(
        fmt::format("{} (seed {})\n{}", error.what(), settings.seed, storm.last_words()));
  }
}

}  // namespace rfaas::soak
