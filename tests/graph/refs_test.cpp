// How values travel. The names of the tests that begin with "Client" hardly touch the transport.

#include <sys/wait.h>

#include <future>
#include <set>

#include "tests/graph/graph.hpp"
#include "tests/graph/traffic.hpp"

namespace rfaas::test {
namespace {

TEST_P(EndToEnd, ValuesOfEverySizeGoFromTheClientThroughTwoWorkersAndBack) {
  for (const bool apart : {true, false}) {
    const Lease lease = lease_of("tasks", {.cores = 2, .process_per_worker = apart});
    const auto plus = TASK(lease, plus);
    for (const Number count : Numbers{0, 1, 4, 5, 64, 65, 128, 129, 1000, 1001, 300'000}) {
      const Ref<Numbers> put = lease.put(counted(0, count));
      const Ref<Numbers> first = plus.with({.worker = 0}).submit(put, 1);
      const Ref<Numbers> second = plus.with({.worker = 1}).submit(first, 2);
      EXPECT_TRUE(second.get() == counted(3, count)) << count;
      EXPECT_TRUE(first.get() == counted(1, count)) << count;
      EXPECT_TRUE(put.get() == counted(0, count)) << count;
      EXPECT_TRUE(plus.submit(counted(0, count), 5).get() == counted(5, count)) << count;
    }
  }
}

TEST_P(EndToEnd, ValuesCrossNodesAndAVectorOfRefsStandsForItsValues) {
  flags = {"--cores", "1"};
  const Manager other(home, "other", node_flags(flags));
  const Client client = client_of(home, {&manager(), &other}, client_options);
  const Lease lease =
      client.lease({.library = library("tasks"), .cores = 2, .transport = GetParam()});
  ASSERT_NE(lease.node(0), lease.node(1));
  std::vector<Ref<Numbers>> lists;
  std::vector<Ref<Number>> sums;
  Number expected = 0;
  EXPECT_EQ(TASK(lease, sum_all)(lists), 0U);
  for (unsigned i = 0; i < 6; ++i) {
    lists.push_back(TASK(lease, count_from).with({.worker = i % 2}).submit(i, i * many));
    sums.push_back(TASK(lease, sum).with({.worker = 1 - i % 2}).submit(lists.back()));
    expected += total_of(i, i * many);
  }
  EXPECT_EQ(TASK(lease, sum_all).submit(lists).get(), expected);
  EXPECT_EQ(TASK(lease, sum)(sums), expected);
}

TEST_P(EndToEnd, ABusyWorkersValuesAreStillServed) {
  const Lease lease = lease_of("tasks", two_processes);
  const Gate gate;
  const Ref<Numbers> held = TASK(lease, count_from).with({.worker = 0}).submit(0, many);
  const Ref<Number> busy = TASK(lease, gated).with({.worker = 0}).submit(gate.input(), 1);
  ASSERT_TRUE(gate.reached());
  EXPECT_EQ(TASK(lease, sum).with({.worker = 1})(held), total_of(0, many));
  EXPECT_TRUE(held.get() == counted(0, many));
  EXPECT_FALSE(busy.ready());
  EXPECT_FALSE(busy.wait_for(1ms));
  gate.open();
  EXPECT_EQ(busy.get(), 1U);
}

TEST_P(EndToEnd, AFailedCallFailsItsDependentsWithTheFirstCause) {
  const Lease lease = lease_of("tasks", two_processes);
  const Ref<Numbers> failed = TASK(lease, refuse).with({.worker = 0}).submit("no\ngood");
  const Ref<Numbers> next = TASK(lease, plus).with({.worker = 1}).submit(failed, 1);
  const Ref<Number> last = TASK(lease, sum).submit(next);
  const auto cause = {std::string_view("function refuse failed: no\\x0agood")};
  EXPECT_TRUE(ref_fails_with(last, ErrorCode::FunctionFailed, cause));
  EXPECT_TRUE(ref_fails_with(failed, ErrorCode::FunctionFailed, cause));
  EXPECT_TRUE(ref_fails_with(TASK(lease, sum).submit(next), ErrorCode::FunctionFailed, cause));
  TASK(lease, nothing).submit().get();
}

TEST_P(EndToEnd, ClientIsNotOnThePathBetweenDependentCalls) {
  const Gate start;
  const Gate finish;
  finish.open();
  static_cast<void>(manager());
  client_options.log = {};
  const pid_t child = ::fork();
  if (child == 0) {
    Number result = 0;
    {
      const Lease lease = lease_of("tasks", two_processes);
      const auto add = TASK(lease, add);
      add.with({.worker = 1})(add.with({.worker = 0}).submit(0, 0), 0);
      Ref<Number> value = TASK(lease, gated).with({.worker = 0}).submit(start.input(), 0);
      for (unsigned i = 0; i < 100; ++i) value = add.with({.worker = i % 2}).submit(value, 1);
      value = TASK(lease, gated).submit(finish.input(), value);
      if (!value.ready()) static_cast<void>(::raise(SIGSTOP));
      result = value.get();
    }
    ::_exit(static_cast<int>(result));
  }
  int status = 0;
  ASSERT_EQ(::waitpid(child, &status, WUNTRACED), child);
  ASSERT_TRUE(WIFSTOPPED(status));
  start.open();
  EXPECT_TRUE(finish.reached());
  ::kill(child, SIGCONT);
  ASSERT_EQ(::waitpid(child, &status, 0), child);
  EXPECT_EQ(WEXITSTATUS(status), 100);
}

TEST_P(EndToEnd, ClientSendsABroadcastOnceAndTheNodesPassItOn) {
  if (GetParam() != Transport::Tcp) GTEST_SKIP() << "it counts the bytes of TCP sockets";
  flags = {"--cores", "2"};
  const Manager second(home, "second", flags);
  const Manager third(home, "third", flags);
  const Manager fourth(home, "fourth", flags);
  const Client client = client_of(home, {&manager(), &second, &third, &fourth}, client_options);
  const Lease lease = client.lease(
      {.library = library("tasks"), .cores = 8, .transport = GetParam(), .hot_timeout = 0ms});
  constexpr Number size = 4 * mib;
  const Number sent_before = tasks::traffic_of_this_process().sent;
  const Ref<Numbers> table = lease.put(counted(0, size / 8));
  std::vector<Ref<Number>> sums;
  for (unsigned worker = 0; worker < 16; ++worker) {
    sums.push_back(TASK(lease, sum).with({.worker = worker % 8}).submit(table));
  }
  for (const Ref<Number>& sum : sums) EXPECT_EQ(sum.get(), total_of(0, size / 8));
  EXPECT_EQ((tasks::traffic_of_this_process().sent - sent_before) / size, 1U);
  for (unsigned worker = 0; worker < 8; ++worker) {
    const tasks::Traffic traffic = TASK(lease, traffic).with({.worker = worker})();
    EXPECT_EQ(traffic.received / size, 1U) << worker;
    EXPECT_LE(traffic.sent / size, 2U) << worker;
  }
}

TEST_P(EndToEnd, ClientSpreadsCallsAndOtherwiseSendsThemToTheirInputs) {
  const Lease lease = lease_of("tasks", two_processes);
  const Gate gate;
  const std::vector together{TASK(lease, gated).submit(gate.input(), 0),
                             TASK(lease, gated).submit(gate.input(), 0)};
  EXPECT_TRUE(gate.reached(2));
  gate.open();
  wait_all(together);
  for (const unsigned worker : {0U, 1U, 1U, 0U}) {
    const Ref<Numbers> large = TASK(lease, count_from).with({.worker = worker}).submit(0, many);
    wait_all(std::span(&large, 1));
    EXPECT_EQ(TASK(lease, locate)(large).process, process_of(lease, worker));
  }
}

TEST_P(EndToEnd, ClientsWorkersInOneProcessShareAValueInPlace) {
  const Lease lease = lease_of("tasks", {.cores = 2});
  const Ref<Numbers> value = TASK(lease, count_from).submit(0, many);
  const tasks::Place first = TASK(lease, locate).with({.worker = 0})(value);
  const tasks::Place second = TASK(lease, locate).with({.worker = 1})(value);
  EXPECT_NE(first.thread, second.thread);
  EXPECT_EQ(first.address, second.address);
}

TEST_P(EndToEnd, ClientRefusesRefsThatAreEmptyOrOfAnotherLeaseOrOfAReleasedOne) {
  const Lease lease = lease_of("tasks");
  std::optional<Lease> other = lease_of("tasks");
  const Gate gate;
  const auto add = TASK(lease, add);
  const auto others_add = TASK(*other, add);
  const Ref<Number> done = others_add.submit(1, 2);
  EXPECT_EQ(done.get(), 3U);
  const Ref<Number> running = TASK(*other, gated).submit(gate.input(), 1);
  const auto refused = [&](const Ref<Number>& ref, std::string_view words) {
    return fails_with([&] { add.submit(ref, 1); }, ErrorCode::InvalidArgument, {words});
  };
  EXPECT_TRUE(refused({}, "holds no value"));
  EXPECT_TRUE(refused(done, "another lease"));
  EXPECT_TRUE(fails_with([&] { add.with({.worker = 1}).submit(1, 1); }, ErrorCode::InvalidArgument,
                         {"no worker 1"}));
  ASSERT_TRUE(gate.reached());
  auto waiter = std::async(std::launch::async,
                           [&] { return ref_fails_with(running, ErrorCode::LeaseEnded); });
  other->release();
  EXPECT_TRUE(waiter.get());
  EXPECT_TRUE(fails_with([&] { static_cast<void>(other->put(1)); }, ErrorCode::LeaseEnded));
  other.reset();
  EXPECT_TRUE(ref_fails_with(done, ErrorCode::LeaseEnded, {"released"}));
  EXPECT_TRUE(ref_fails_with(others_add.submit(done, 1), ErrorCode::LeaseEnded, {"released"}));
}

TEST_P(EndToEnd, ClientWaitsForAnyOrAllOfItsRefsAndFutures) {
  const Lease lease = lease_of("tasks", {.cores = 2});
  const Lease helpful = lease_of("helpful", {.cores = 2});
  const Gate slow;
  const Gate quick;
  const std::vector refs{TASK(lease, gated).submit(slow.input(), 1),
                         TASK(lease, gated).submit(quick.input(), 2)};
  std::array<std::string, 2> outputs{std::string(kib, '\0'), std::string(kib, '\0')};
  std::array futures{helpful.function("gated").async(slow.input(), outputs[0]),
                     helpful.function("gated").async(quick.input(), outputs[1])};
  auto any_ref = std::async(std::launch::async, [&] { return wait_any(refs); });
  auto any_future = std::async(std::launch::async, [&] { return wait_any(futures); });
  ASSERT_TRUE(quick.reached(2));
  quick.open();
  EXPECT_EQ(any_ref.get(), 1U);
  EXPECT_EQ(any_future.get(), 1U);
  slow.open();
  wait_all(refs);
  wait_all(futures);
  EXPECT_TRUE(refs[0].ready() && futures[0].ready());
  EXPECT_TRUE(fails_with([] { wait_any(std::vector<Future>()); }, ErrorCode::InvalidArgument));
}

TEST_P(EndToEnd, ClientTakesGraphsFromManyThreads) {
  const Lease lease = lease_of("tasks", {.cores = 3, .process_per_worker = true});
  const Ref<Numbers> shared = lease.put(counted(0, many));
  std::vector<std::future<void>> threads;
  for (Number thread = 0; thread < 4; ++thread) {
    threads.push_back(std::async(std::launch::async, [&, thread] {
      for (Number round = 0; round < (emulated() ? 3 : 50); ++round) {
        const Ref<Numbers> shifted = TASK(lease, plus).submit(shared, thread + round);
        EXPECT_EQ(TASK(lease, sum)(shifted), total_of(thread + round, many));
        EXPECT_EQ(TASK(lease, add)(thread, round), thread + round);
        EXPECT_EQ(shifted.get().back(), thread + round + many - 1);
      }
    }));
  }
}

TEST_P(EndToEnd, ClientRunsFailsAndDropsLongChainsWithoutRecursion) {
  const Number length = GetParam() == Transport::Shm ? 1'000'000 : 10'000;
  Lease lease = lease_of("tasks", two_processes);
  const auto add = TASK(lease, add).with({.retries = 1});
  const auto chain_from = [&](Ref<Number> value) {
    for (Number i = 0; i < length; ++i) value = add.submit(value, 1);
    return value;
  };
  const Gate gate;
  const Ref<Number> runs = chain_from(TASK(lease, gated).submit(gate.input(), 0));
  gate.open();
  EXPECT_EQ(runs.get(), length);

  const Gate closed;
  const auto gated = TASK(lease, gated).with({.worker = 0});
  gated.submit(closed.input(), 0);
  const Ref<Numbers> refused = TASK(lease, refuse).with({.worker = 0}).submit("at the root");
  const Ref<Number> fails = chain_from(TASK(lease, sum).submit(refused));
  closed.open();
  EXPECT_TRUE(ref_fails_with(fails, ErrorCode::FunctionFailed, {"refuse", "at the root"}));

  const Gate never_opened;
  chain_from(gated.submit(never_opened.input(), 0));
  lease.release();
}

}  // namespace
}  // namespace rfaas::test
