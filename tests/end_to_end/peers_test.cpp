// Executors, managers and clients that die or fall silent.

#include <unistd.h>

#include <csignal>
#include <future>
#include <thread>

#include "tests/end_to_end/fixture.hpp"

namespace rfaas::test {
namespace {

constexpr std::array kill_and_stop{SIGKILL, SIGSTOP};

TEST_P(EndToEnd, AnExecutorThatDiesOrStopsMidCallFailsTheCallAndIsReplaced) {
  client_options.peer_timeout = short_timeout();
  const Lease lease = lease_of("helpful");
  for (const int signal : kill_and_stop) {
    const pid_t executor = executor_of(lease);
    const Gate gate;
    Future call = lease.function("gated").async(gate.input(), {});
    ASSERT_TRUE(gate.reached());
    ::kill(executor, signal);
    EXPECT_TRUE(fails_with(std::move(call), ErrorCode::ExecutorLost,
                           {"gated", signal == SIGKILL ? "SIGKILL" : "stopped answering"}));
    EXPECT_TRUE(echoes(lease));
    EXPECT_FALSE(is_running(executor));
  }
}

TEST_P(EndToEnd, AnExecutorThatDiesOrStopsWhileIdleIsReplacedUnasked) {
  client_options.peer_timeout = short_timeout();
  const Lease lease = lease_of("helpful");
  for (const int signal : kill_and_stop) {
    const pid_t executor = executor_of(lease);
    ::kill(executor, signal);
    EXPECT_TRUE(log.gets(LogLevel::Warning, signal == SIGKILL ? "SIGKILL" : "stopped answering"));
    EXPECT_NE(executor_of(lease), executor);
  }
}

TEST_P(EndToEnd, AManagerThatDiesOrStopsMidCallFailsTheCallAndTheLeaseMoves) {
  client_options.peer_timeout = short_timeout();
  for (const int signal : kill_and_stop) {
    Manager doomed(home, "doomed", node_flags());
    Lease elsewhere = lease_of("functions", {.cores = 4, .hot_timeout = 0ms, .wait = hang_timeout});
    Lease lease = client_of(home, {&doomed, &manager()}, client_options)
                      .lease({.library = library("helpful"), .transport = GetParam()});
    ASSERT_EQ(lease.node(), "doomed");
    elsewhere.release();
    const pid_t executor = executor_of(lease);
    const Gate gate;
    Future call = lease.function("gated").async(gate.input(), {});
    ASSERT_TRUE(gate.reached());
    doomed.process().signal(signal);
    EXPECT_TRUE(fails_with(std::move(call), ErrorCode::ExecutorLost, {"doomed"}));
    EXPECT_TRUE(echoes(lease));
    EXPECT_EQ(lease.node(), "node");
    doomed.process().signal(SIGCONT);
    EXPECT_TRUE(eventually([&] { return !is_running(executor); }));
  }
}

TEST_P(EndToEnd, ALeaseWhoseOnlyNodeDiesFailsItsCallsAndRecoversWhenTheNodeIsBack) {
  const Lease lease = lease_of("helpful");
  const std::vector<pid_t> orphans = descendants(manager().process().id());
  manager().process().signal(SIGKILL);
  ASSERT_TRUE(log.gets(LogLevel::Warning, "found no other"));
  EXPECT_TRUE(fails_with(lease.function("echo").async({}, {}), ErrorCode::ExecutorLost,
                         {"found no other"}));
  EXPECT_TRUE(eventually([&] { return std::ranges::none_of(orphans, is_running); }));
  const Manager again(home, "node",
                      node_flags({"--listen", "127.0.0.1:" + std::to_string(manager().port())}));
  EXPECT_TRUE(eventually([&] { return static_cast<bool>(echoes(lease)); }));
}

TEST_P(EndToEnd, ADeadlineIsKeptThoughTheManagerIsStopped) {
  const Lease lease = lease_of("misbehaving");
  rdmalib::Buffer<char> out(lease.pool(), 64 * kib);
  const pid_t executor = executor_of(lease);
  manager().process().signal(SIGSTOP);
  // The manager's silence would take a minute to notice, and would be another error.
  const Gate gate;
  Future call = lease.function("gated").async(gate.input(), out, {.timeout = short_timeout() / 2});
  ASSERT_TRUE(gate.reached());  // A call that had not started would only be withdrawn.
  EXPECT_TRUE(call.wait_for(hang_timeout / 2));
  EXPECT_TRUE(fails_with(std::move(call), ErrorCode::Timeout));
  std::ranges::fill(out, '?');
  manager().process().signal(SIGCONT);
  EXPECT_TRUE(eventually([&] { return !is_running(executor); }));
  EXPECT_TRUE(same_bytes(out, std::string(out.size(), '?')));
}

TEST_P(EndToEnd, AResultThatComesAfterItsDeadlineNeverLands) {
  const Lease lease = lease_of("helpful");
  const pid_t executor = executor_of(lease);
  const Gate gate;
  const std::string in = gate.input() + '\0' + pattern(mib);
  rdmalib::Buffer<char> out(lease.pool(), in.size());
  manager().process().signal(SIGSTOP);  // So that nobody but the client stops the executor.
  Future call = lease.function("gated").async(in, out);
  ASSERT_TRUE(gate.reached());
  call.cancel();
  std::ranges::fill(out, '?');
  gate.open();
  EXPECT_TRUE(eventually([&] { return !is_running(executor); }));
  manager().process().signal(SIGCONT);
  EXPECT_TRUE(same_bytes(out, std::string(out.size(), '?')));
}

TEST_P(EndToEnd, AManagerOrExecutorThatDiesOrStopsDuringStartUpFailsTheLease) {
  client_options.peer_timeout = short_timeout();
  const ProcessOptions hanging{.environment = {"RFAAS_TEST_START=" + home.write("order", "hang")}};
  for (const bool hit_manager : {true, false}) {
    for (const int signal : kill_and_stop) {
      Manager node(home, "node", node_flags({"--pass-env", "RFAAS_TEST_START"}), hanging);
      const Client client = node.client(client_options);
      std::filesystem::remove(home / "order.loading");
      auto leasing = std::async(std::launch::async, [&] {
        static_cast<void>(client.lease({.library = library("bad_start"),
                                        .transport = GetParam(),
                                        .load_timeout = 2 * short_timeout()}));
      });
      ASSERT_TRUE(eventually([&] { return read_file(home / "order.loading").ends_with('\n'); }));
      const pid_t executor = std::stoi(read_file(home / "order.loading"));
      ::kill(hit_manager ? node.process().id() : executor, signal);
      EXPECT_TRUE(fails_with([&] { leasing.get(); },
                             hit_manager ? ErrorCode::Unreachable : ErrorCode::LibraryNotLoadable));
      node.process().signal(SIGCONT);
      EXPECT_TRUE(eventually([&] { return !is_running(executor); }));
    }
  }
}

TEST_P(EndToEnd, AClientThatDiesOrStopsLosesEverything) {
  flags = {"--pass-env", "RFAAS_TEST_START"};
  environment = {"RFAAS_TEST_START=" + home.write("order", "hang")};
  const std::string database = database_of(home, {&manager()});
  for (const std::string stage : {"loading", "idle", "calling"}) {
    for (const int signal : kill_and_stop) {
      std::filesystem::remove(home / "order.loading");
      Process victim({built_file("tests/victim"), database, std::string(to_string(GetParam())),
                      library(stage == "loading" ? "bad_start" : "misbehaving"), stage,
                      std::to_string(short_timeout().count())},
                     {.environment = {"RFAAS_KEY_FILE=" + key_file(home)}});
      if (stage == "loading") {
        ASSERT_TRUE(eventually([&] { return read_file(home / "order.loading").ends_with('\n'); }));
      }
      const pid_t executor = std::stoi(stage == "loading" ? read_file(home / "order.loading")
                                                          : victim.wait_for_line("executor "));
      victim.signal(signal);
      EXPECT_TRUE(eventually([&] { return !is_running(executor); })) << stage << " " << signal;
    }
  }
  EXPECT_TRUE(manager_serves());
}

TEST_P(EndToEnd, ALongFunctionIsNotMistakenForADeadOne) {
  client_options.peer_timeout = short_timeout();
  const Lease lease = lease_of("helpful");
  const auto microseconds = static_cast<std::uint64_t>(short_timeout() / 1us) * 5 / 2;
  EXPECT_EQ(result_of<std::uint64_t>(lease.function("nap"), std::span(&microseconds, 1)),
            microseconds);
}

TEST_P(EndToEnd, ADrainingNodeHasToOutlastOnlyTheLongCallsThatAreRunning) {
  for (const unsigned cores : {1U, 2U}) {
    Manager leaving(home, "leaving", node_flags());
    Lease elsewhere = lease_of("functions", {.cores = 4, .hot_timeout = 0ms, .wait = hang_timeout});
    const Client client = client_of(home, {&leaving, &manager()}, client_options);
    const Lease lease =
        client.lease({.library = library("helpful"), .cores = cores, .transport = GetParam()});
    elsewhere.release();
    const Gate first;
    const Gate later;
    std::vector<std::string> inputs(8, later.input());
    std::fill_n(inputs.begin(), cores, first.input());
    std::vector<std::string> outputs(inputs.size(), std::string(kib, '\0'));
    auto mapping =
        std::async(std::launch::async, [&] { lease.function("gated").map(inputs, outputs); });
    EXPECT_TRUE(first.reached(cores));
    leaving.process().signal(SIGTERM);
    // The notice is ahead of the refusal on the client's connection.
    EXPECT_TRUE(eventually([&] {
      return fails_with(
          [&] { static_cast<void>(client.lease({.library = library("helpful"), .cores = 99})); },
          ErrorCode::NoCapacity, {"draining"});
    }));
    first.open();
    EXPECT_EQ(leaving.process().wait(), 0);
    later.open();
    EXPECT_NO_THROW(mapping.get());
  }
}

TEST_P(EndToEnd, AMapFinishesThoughItsNodeDrains) {
  Manager leaving(home, "leaving", node_flags());
  Lease elsewhere = lease_of("functions", {.cores = 4, .hot_timeout = 0ms});
  const Lease lease =
      client_of(home, {&leaving, &manager()}, client_options)
          .lease({.library = library("helpful"), .cores = 2, .transport = GetParam()});
  ASSERT_EQ(lease.node(), "leaving");
  elsewhere.release();
  std::vector<std::array<std::uint64_t, 2>> inputs;
  for (std::uint64_t i = 0; i < 400; ++i) inputs.push_back({2000, i});
  std::vector<std::array<std::uint64_t, 2>> outputs(inputs.size());
  lease.function("nap").map_each(inputs, outputs, [&](std::size_t place, Future call) {
    call.get();
    if (place == 20) leaving.process().signal(SIGTERM);
  });
  EXPECT_EQ(outputs, inputs);
  EXPECT_EQ(leaving.process().wait(), 0);
  EXPECT_TRUE(eventually([&] { return lease.node(0) == "node" && lease.node(1) == "node"; }));
}

}  // namespace
}  // namespace rfaas::test
