// Builds random graphs on a cluster whose executors and nodes die or drain meanwhile.

#include <fmt/core.h>

#include <csignal>
#include <future>

#include "base/text.hpp"
#include "common/program/main.hpp"
#include "tests/soak/cluster.hpp"
#include "tests/soak/random_graph.hpp"
#include "tests/support/inspect.hpp"

namespace rfaas::soak {
namespace {

/// A lease spans at least two nodes, and can do without any one of them.
constexpr unsigned graph_nodes = 3;
constexpr unsigned most_graph_cores = (graph_nodes - 1) * Cluster::cores_per_node;
constexpr unsigned graph_threads = 2;
constexpr unsigned faults_per_lease = 4;

class GraphStorm {
 public:
  explicit GraphStorm(const Settings& settings)
      : settings_(settings), random_(settings.seed), cluster_(settings, graph_nodes) {}

  void run(std::uint64_t graphs, std::uint64_t faults) {
    cluster_.require_full_capacity();
    const std::vector<Footprint> idle = cluster_.footprints();
    const std::uint64_t between = std::max<std::uint64_t>(graphs / (faults + 2), 1);
    use_a_lease([&] { await_graphs(between); });
    Footprint before = Footprint::of(::getpid());
    before.descendants = SIZE_MAX;  // Those are the cluster's, and it checks them.

    while (struck_ < faults) {
      use_a_lease([&] {
        for (unsigned left = faults_per_lease; left > 0 && struck_ < faults; --left) {
          await_graphs(between);
          strike();
        }
        await_graphs(between + graph_threads);  // One at least starts after the last fault.
      });
    }
    use_a_lease([&] { watch_until([&] { return tally_.graphs >= graphs; }); });

    require_return("the client", ::getpid(), before, settings_.bound());
    cluster_.require_full_capacity();
    cluster_.require_footprints(idle);
    cluster_.shut_down();
    report();
  }

 private:
  /// Threads build graphs on one lease for as long as `meanwhile` runs. A finding ends the process
  /// at once, since another thread may be waiting for ever.
  void use_a_lease(const std::function<void()>& meanwhile) {
    const LeaseOptions options{.library = test::library("soak_functions"),
                               .cores = most_graph_cores + 1 - random_.from_one_to(2),
                               .transport = settings_.transport,
                               .hot_timeout = random_.one_in(3) ? 1ms : 0ms,
                               .process_per_worker = leases_++ % 2 == 0,
                               .wait = settings_.bound()};
    note(fmt::format("a lease of {} cores, with process_per_worker {}", options.cores,
                     options.process_per_worker));
    const ClientOptions quiet{.peer_timeout = settings_.peer_timeout,
                              .log = [this](LogLevel level, std::string_view line) {
                                if (level == LogLevel::Warning) note(line);
                              }};
    Lease lease = Client::connect(cluster_.address(), quiet).lease(options);
    std::atomic<bool> done = false;
    const auto build = [&](std::uint64_t seed) {
      for (Random seeds(seed); !done;) {
        const std::uint64_t graph = seeds.word();
        or_fail(fmt::format("in graph {}, ", graph),
                [&] { run_random_graph(lease, settings_, graph, tally_); });
      }
    };
    std::vector<std::future<void>> threads;
    for (unsigned i = 0; i < graph_threads; ++i) {
      threads.push_back(std::async(std::launch::async, build, random_.word()));
    }
    or_fail("", [&] {
      meanwhile();
      done = true;
      for (const std::future<void>& thread : threads) await("a graph", thread);
      const auto release = std::async(std::launch::async, [&] { lease.release(); });
      or_fail("", [&] { await("a release", release); });
    });
  }

  void or_fail(const std::string& where, const std::function<void()>& step) {
    try {
      step();
    } catch (const std::exception& error) {
      const std::scoped_lock lock(diary_mutex_);
      fail(fmt::format("{}{} (seed {})\n--- the latest events\n{}", where, error.what(),
                       settings_.seed, diary_));
    }
  }

  // --- Watching.

  void watch_until(const std::function<bool()>& condition) {
    std::uint64_t graphs = tally_.graphs;
    Clock::time_point progressed = Clock::now();
    while (!condition()) {
      for (Party& server : cluster_.servers()) {
        if (!server.struck) server.require_alive();
      }
      if (board().repeats > 0) throw std::runtime_error("a task with no retries ran twice");
      const std::uint64_t now = tally_.graphs;
      if (std::exchange(graphs, now) != now) progressed = Clock::now();
      if (Clock::now() > progressed + 2 * settings_.bound()) {
        throw std::runtime_error("no graph has ended for " +
                                 base::format_duration(2 * settings_.bound()));
      }
      std::this_thread::sleep_for(1ms);
    }
  }

  void await_graphs(std::uint64_t count) {
    watch_until([this, goal = tally_.graphs + count] { return tally_.graphs >= goal; });
  }

  void await(const std::string& what, const std::future<void>& thread) const {
    if (thread.wait_for(2 * settings_.bound()) == std::future_status::ready) return;
    throw std::runtime_error(what + " never ends");
  }

  // --- Striking. One node at most is away at a time.

  void strike() {
    tally_.faults_have_begun = true;
    std::this_thread::sleep_for(random_.up_to(20ms));
    Party& node = busy_node();
    switch (struck_++ % 3) {
      case 0:
        kill_executors(node);
        // A second loss strikes the recovery from the first.
        if (random_.one_in(2)) {
          std::this_thread::sleep_for(random_.up_to(10ms));
          kill_executors(busy_node());
        }
        return;
      case 1:
        note(node.name() + " is killed");
        node.kill();
        std::this_thread::sleep_for(random_.up_to(settings_.peer_timeout / 5));
        break;
      default:
        note(node.name() + " drains");
        node.process().signal(SIGTERM);
        node.require_clean_end(settings_.bound());
    }
    node.start();
    node.process().wait_for_line("listening on ");
  }

  static std::vector<pid_t> executors_of(Party& node) {
    std::vector<pid_t> processes = test::descendants(node.process().id());
    std::erase_if(processes, [](pid_t process) {
      return test::read_file(fmt::format("/proc/{}/maps", process)).find("soak_functions") ==
             std::string::npos;
    });
    return processes;
  }

  Party& busy_node() {
    Party* node = nullptr;
    watch_until([&] {
      node = &cluster_.servers()[random_.from_one_to(graph_nodes)];
      return !executors_of(*node).empty();
    });
    return *node;
  }

  void kill_executors(Party& node) {
    std::vector<pid_t> executors = executors_of(node);
    random_.shuffle(executors);
    if (executors.size() > 1 && !random_.one_in(3)) executors.resize(1);
    note(fmt::format("{} of the executors of {} killed", executors.size(), node.name()));
    for (const pid_t executor : executors) ::kill(executor, SIGKILL);
  }

  // --- Reporting.

  void note(std::string_view event) {
    const std::scoped_lock lock(diary_mutex_);
    diary_ += fmt::format("{:.3f} s: {}\n", (Clock::now() - born_) / 1.0s, event.substr(0, 200));
    while (diary_.size() > 3000) diary_.erase(0, diary_.find('\n') + 1);
  }

  void report() const {
    if (tally_.right_values == 0) throw std::runtime_error("no value was checked");
    program::print(fmt::format(
        "{} graphs of {} tasks on {} in {}, with {} leases and {} faults\n"
        "  values that were right: {}\n  failures that were ordered: {}\n"
        "  tasks without retries that ended with ExecutorLost: {}, with DataLost: {}\n",
        tally_.graphs.load(), tally_.tasks.load(), to_string(settings_.transport),
        base::format_duration(Clock::now() - born_), leases_, struck_, tally_.right_values.load(),
        tally_.ordered_failures.load(), tally_.lost_calls.load(), tally_.lost_values.load()));
  }

  Settings settings_;
  Random random_;
  Cluster cluster_;
  GraphTally tally_;
  std::uint64_t leases_ = 0;
  std::uint64_t struck_ = 0;
  std::mutex diary_mutex_;
  std::string diary_;
  Clock::time_point born_ = Clock::now();
};

}  // namespace

void run_graph_storm(const Settings& settings, std::uint64_t graphs, std::uint64_t faults) {
  GraphStorm(settings).run(graphs, faults);
}

}  // namespace rfaas::soak
