// What becomes of tasks and values when their workers go.

#include "tests/graph/graph.hpp"

namespace rfaas::test {
namespace {

TEST_P(EndToEnd, AValueThatWentWithItsWorkerIsMadeAgainOrIsAnError) {
  const Lease lease = lease_of("tasks", two_processes);
  const auto plus = TASK(lease, plus);
  const auto again = plus.with({.worker = 0, .retries = 1});
  const auto once = plus.with({.worker = 0});
  const Ref<Numbers> put = lease.put(counted(0, many));
  const Ref<Numbers> remade = again.submit(again.submit(again.submit(put, 1), 1), 1);
  const Ref<Numbers> lost = once.submit(put, 1);
  const Ref<Numbers> on_lost_ground = again.submit(once.submit(put, 1), 1);
  const Ref<Numbers> copied = once.submit(put, 9);
  EXPECT_EQ(TASK(lease, sum).with({.worker = 1})(copied), total_of(9, many));

  kill_worker(lease, 0);
  EXPECT_TRUE(remade.get() == counted(3, many));
  EXPECT_TRUE(once.submit(copied, 1).get() == counted(10, many));
  EXPECT_TRUE(once.submit(put, 2).get() == counted(2, many));
  EXPECT_TRUE(ref_fails_with(lost, ErrorCode::DataLost, {"function plus", "no retries"}));
  EXPECT_TRUE(ref_fails_with(on_lost_ground, ErrorCode::DataLost));
  EXPECT_TRUE(ref_fails_with(plus.submit(lost, 1), ErrorCode::DataLost));
}

TEST_P(EndToEnd, LossOfAResultThatCameFromStateIsNotRecoveredInSilence) {
  const Lease lease = lease_of("tasks");
  const auto note = TASK(lease, note).with({.worker = 0, .retries = 3});
  Ref<Numbers> journal;
  for (Number entry = 0; entry < 8; ++entry) journal = note.submit(entry);
  kill_worker(lease, 0);
  EXPECT_TRUE(ref_fails_with(journal, ErrorCode::DataLost, {"note", "state"}));
}

TEST_P(EndToEnd, LossByACrashFailsTheCulpritAndMovesWhatHadNotStarted) {
  const Lease lease = lease_of("tasks", two_processes);
  const auto crash = TASK(lease, crash_once);
  const Ref<Number> before = TASK(lease, add).with({.worker = 0}).submit(1, 1);
  const Ref<Number> culprit = crash.with({.worker = 0}).submit(std::string(home / "first"), before);
  const Ref<Number> dependent = TASK(lease, add).with({.worker = 1}).submit(culprit, 1);
  const Ref<Number> behind = TASK(lease, add).with({.worker = 0}).submit(before, 1);
  EXPECT_TRUE(ref_fails_with(dependent, ErrorCode::FunctionCrashed, {"crash_once", "SIGABRT"}));
  EXPECT_EQ(behind.get(), 3U);

  // None of these counts as a failed start of the library.
  for (const char* name : {"a", "b", "c", "d"}) {
    const Ref<Number> retried =
        crash.with({.worker = 0, .retries = 1}).submit(std::string(home / name), 5);
    EXPECT_EQ(TASK(lease, add)(retried, 1), 6U);
  }
}

TEST_P(EndToEnd, LossOfANodeHasItsValuesMadeAgainAndADrainMovesThem) {
  for (const int signal : {SIGKILL, SIGTERM}) {
    for (const unsigned cores : {1U, 2U}) {
      Manager leaving(home, "leaving", node_flags({"--cores", "1"}));
      Lease elsewhere =
          lease_of("tasks", {.cores = 5 - cores, .hot_timeout = 0ms, .wait = hang_timeout});
      const Client client = client_of(home, {&leaving, &manager()}, client_options);
      const Lease lease =
          client.lease({.library = library("tasks"), .cores = cores, .transport = GetParam()});
      elsewhere.release();
      const unsigned worker = lease.node(0) == "leaving" ? 0 : 1;
      const CallOptions options{.worker = worker, .retries = signal == SIGKILL ? 1U : 0U};
      const Gate gate;
      const Ref<Numbers> value = TASK(lease, count_from).with(options).submit(4, many);
      const Ref<Number> running = TASK(lease, gated).with(options).submit(gate.input(), 1);
      const Ref<Numbers> waiting = TASK(lease, plus).with(options).submit(value, running);
      ASSERT_TRUE(gate.reached());
      leaving.process().signal(signal);
      gate.open();
      EXPECT_EQ(leaving.process().wait() == 0, signal == SIGTERM);
      EXPECT_TRUE(waiting.get() == counted(5, many));
      EXPECT_TRUE(TASK(lease, plus).with({.worker = worker, .retries = 1})(value, 2) ==
                  counted(6, many));
      EXPECT_EQ(lease.node(worker), "node");
    }
  }
}

TEST_P(EndToEnd, LossOfWorkersToAResizeKeepsTheirValues) {
  for (const bool apart : {true, false}) {
    Lease lease =
        lease_of("tasks", {.cores = 2, .process_per_worker = apart, .wait = hang_timeout});
    for (Number round = 0; round < 2; ++round) {
      const Ref<Numbers> value = TASK(lease, count_from).with({.worker = 1}).submit(round, many);
      const Ref<Numbers> next = TASK(lease, plus).with({.worker = 1}).submit(value, 1);
      lease.resize(1);
      EXPECT_EQ(TASK(lease, sum)(value), total_of(round, many));
      lease.resize(2);
      EXPECT_EQ(TASK(lease, sum).with({.worker = 1})(next), total_of(round + 1, many));
    }
  }
}

TEST_P(EndToEnd, LossOfAWorkerToAResizeWaitsForNoOtherAndLeavesItsValuesRecipes) {
  Lease lease = lease_of("tasks", two_processes);
  const Gate gate;
  const Ref<Numbers> value =
      TASK(lease, count_from).with({.worker = 1, .retries = 1}).submit(0, many);
  TASK(lease, gated).with({.worker = 0}).submit(gate.input(), 0);
  ASSERT_TRUE(gate.reached());
  lease.resize(1);
  gate.open();
  kill_worker(lease, 0);
  EXPECT_EQ(TASK(lease, sum)(value), total_of(0, many));
}

}  // namespace
}  // namespace rfaas::test
