#include <unistd.h>

#include <csignal>
#include <fstream>
#include <future>
#include <set>

#include "rfaaslib/application/application.hpp"
#include "tests/end_to_end/fixture.hpp"

namespace rfaas::test {
namespace {

TEST_P(EndToEnd, ALocalClientNeedsNoSetUpAndLeavesNoProcess) {
  std::optional<Lease> lease =
      Client::local().lease({.library = library("helpful"), .transport = GetParam()});
  EXPECT_EQ(lease->transport(), GetParam());
  EXPECT_TRUE(echoes(*lease));
  const std::vector<pid_t> helpers = descendants(::getpid());
  EXPECT_GE(helpers.size(), 2);
  lease.reset();
  EXPECT_TRUE(eventually([&] { return std::ranges::none_of(helpers, is_running); }));
  EXPECT_EQ(descendants(::getpid()).size(), 0);
}

TEST_P(EndToEnd, TheNextNodeIsTriedWhenOneIsDownSilentOrFull) {
  Manager down(home, "down", node_flags());
  Manager silent(home, "silent", node_flags());
  const Manager small(home, "small", node_flags({"--cores", "1"}));
  const Client client = client_of(home, {&down, &silent, &small, &manager()}, client_options);
  down.process().signal(SIGKILL);
  silent.process().signal(SIGSTOP);
  const LeaseOptions options{.library = library("functions"), .transport = GetParam()};
  // On a slow machine a sound node may count as silent too, so either may come first.
  const Lease first = client.lease(options);
  const Lease second = client.lease(options);
  EXPECT_TRUE(first.node() == "node" || second.node() == "node");
  EXPECT_TRUE(echoes(first));
  EXPECT_TRUE(echoes(second));
}

TEST_P(EndToEnd, ALeaseThatFitsNoNodeSpansSeveral) {
  const Manager other(home, "other", node_flags({"--cores", "2"}));
  const Client client = client_of(home, {&other, &manager()}, client_options);
  LeaseOptions options{
      .library = library("functions"), .cores = 7, .transport = GetParam(), .hot_timeout = 0ms};
  EXPECT_TRUE(fails_with([&] { static_cast<void>(client.lease(options)); }, ErrorCode::NoCapacity,
                         {"7 cores"}));
  options.min_cores = 5;
  const Lease lease = client.lease(options);
  ASSERT_EQ(lease.cores(), 6);
  std::multiset<std::string> nodes;
  for (unsigned worker = 0; worker < 6; ++worker) {
    nodes.insert(lease.node(worker));
    EXPECT_TRUE(echoes(lease, {.worker = worker}));
  }
  EXPECT_EQ(nodes.count("other"), 2);
}

TEST(ApplicationReader, ReadsAFileOnceButNoticesAChangeThatKeepsItsSizeAndTime) {
  const TemporaryFolder folder;
  const std::string path = folder / "library.so";
  detail::ApplicationReader reader;
  const auto read = [&] { return reader.read({.library = path}, false)->files().at(0).source; };
  const auto rewrite = [&](char content) {
    std::ofstream(path) << content;
    std::filesystem::last_write_time(path, {});
    return static_cast<char>(read()->bytes().front());
  };
  EXPECT_EQ(rewrite('a'), 'a');
  EXPECT_EQ(rewrite('b'), 'b');
  ASSERT_TRUE(eventually([&] {
    const auto first = read();
    return read() == first;
  }));
  EXPECT_EQ(rewrite('c'), 'c');
}

TEST_P(EndToEnd, ALeaseMayWaitForCores) {
  Lease holder = lease_of("functions", {.cores = 4, .hot_timeout = 0ms});
  EXPECT_TRUE(fails_with([&] { lease_of("functions", {.wait = 30ms}); }, ErrorCode::NoCapacity));
  auto waiter =
      std::async(std::launch::async, [&] { return lease_of("functions", {.wait = hang_timeout}); });
  EXPECT_EQ(waiter.wait_for(30ms), std::future_status::timeout);
  holder.release();
  EXPECT_TRUE(echoes(waiter.get()));
}

TEST_P(EndToEnd, ALeaseGrowsAndShrinksAndKeepsItsRemainingWorkers) {
  Lease lease = lease_of("helpful", {.cores = 2, .hot_timeout = 0ms});
  const Function count = lease.function("count_calls");
  EXPECT_EQ(result_of<std::uint64_t>(count, {}, {.worker = 0}), 1);
  EXPECT_TRUE(fails_with([&] { lease.resize(5); }, ErrorCode::NoCapacity));
  EXPECT_EQ(lease.cores(), 2);
  lease.resize(4);
  const Gate gate;
  std::string out(kib, '\0');
  Future call = lease.function("gated").async(gate.input(), out, {.worker = 3});
  auto shrinking = std::async(std::launch::async, [&] { lease.resize(1); });
  EXPECT_TRUE(eventually([&] { return lease.cores() == 1; }));
  gate.open();
  shrinking.get();
  EXPECT_EQ(call.get(), gate.input().size());

  EXPECT_EQ(lease_of("functions", {.cores = 3}).cores(), 3);
  lease.resize(2);
  EXPECT_EQ(result_of<std::uint64_t>(count, {}, {.worker = 0}), 2);
  EXPECT_EQ(result_of<std::uint64_t>(count, {}, {.worker = 1}), 1);
  EXPECT_EQ(lease.release().calls, 4);
}

TEST_P(EndToEnd, ReleasingEndsPendingAndLaterCalls) {
  std::optional<Lease> lease = lease_of("misbehaving", {.cores = 2});
  const Function loops = lease->function("loops");
  const pid_t executor = executor_of(*lease);
  std::vector<Future> calls(100);
  for (unsigned i = 0; Future & call : calls) {
    call = loops.async({}, {}, {.worker = i++ % 2 == 0 ? std::optional(0U) : std::nullopt});
  }
  bool called_back = false;
  loops.async({}, {}).then(
      [&](Future call) { called_back = fails_with(std::move(call), ErrorCode::LeaseEnded); });
  lease.reset();
  EXPECT_TRUE(called_back);
  EXPECT_FALSE(is_running(executor));
  for (Future& call : calls) EXPECT_TRUE(fails_with(std::move(call), ErrorCode::LeaseEnded));
  EXPECT_TRUE(fails_with(loops.async(pattern(mib), {}), ErrorCode::LeaseEnded));
  EXPECT_EQ(lease_of("functions", {.cores = 4}).cores(), 4);
}

TEST_P(EndToEnd, LeaseCyclesLeaveNoDescriptorOrThreadBehind) {
  const auto cycle = [&] {
    const Lease lease = lease_of("helpful", {.cores = 2});
    result_of<std::uint64_t>(lease.function("nap"), std::array<std::uint64_t, 1>{2000});
    ASSERT_TRUE(echoes(lease, {}, 20 * kib));
  };
  cycle();
  const std::size_t descriptors = open_descriptors(::getpid());
  const std::uint64_t threads = status_figure(::getpid(), "Threads");
  for (int i = 0; i < (emulated() || GetParam() == Transport::Fabric ? 3 : 30); ++i) cycle();
  EXPECT_EQ(open_descriptors(::getpid()), descriptors);
  EXPECT_TRUE(eventually([&] { return status_figure(::getpid(), "Threads") <= threads; }));
}

}  // namespace
}  // namespace rfaas::test
