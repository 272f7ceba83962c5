// Which calls wait for which.

#include <fmt/core.h>

#include <future>

#include "common/settings/json.hpp"
#include "tests/graph/graph.hpp"

namespace rfaas::test {
namespace {

TEST_P(EndToEnd, OrderLetsAReadyCallPassThousandsThatWaitForTheirInput) {
  const Lease lease = lease_of("tasks", two_processes);
  const Gate gate;
  const auto add = TASK(lease, add);
  const Ref<Number> slow = TASK(lease, gated).with({.worker = 0}).submit(gate.input(), 1);
  std::vector<Ref<Number>> waiting;
  for (Number i = 0; i < 10'000; ++i) waiting.push_back(add.submit(slow, i));
  EXPECT_EQ(add.submit(1, 2).get(), 3U);
  EXPECT_EQ(add.submit(add.submit(1, 2), 3).get(), 6U);
  EXPECT_EQ(add.with({.worker = 1}).submit(2, 2).get(), 4U);
  EXPECT_EQ(add.with({.worker = 1})(2, 3), 5U);
  gate.open();
  EXPECT_EQ(TASK(lease, sum)(waiting), total_of(1, waiting.size()));
}

TEST_P(EndToEnd, OrderHoldsAmongTheTasksAndCallsThatNameAWorker) {
  const Lease lease = lease_of("tasks", two_processes);
  const auto note = TASK(lease, note).with({.worker = 1});
  const Gate first;
  const Ref<Number> late = TASK(lease, gated).with({.worker = 0}).submit(first.input(), 0);
  note.submit(late);
  note.submit(1);
  const Number two = 2;
  Numbers journal(8);
  Future call = lease.function("note").async(std::span(&two, 1), journal, {.worker = 1});
  const Ref<Numbers> behind_the_call = note.submit(3);
  ASSERT_TRUE(first.reached());
  EXPECT_FALSE(call.wait_for(20ms));
  first.open();
  EXPECT_EQ(note(4), counted(0, 5));
  EXPECT_EQ(behind_the_call.get(), counted(0, 4));
  EXPECT_EQ(call.get(), 3 * sizeof(Number));
}

TEST_P(EndToEnd, OrderIsNoBarToATimeoutWhichStopsOnlyATaskThatHasStarted) {
  const Lease lease = lease_of("tasks", two_processes);
  const Gate gate;
  const pid_t process = process_of(lease, 0);
  const Ref<Number> slow = TASK(lease, gated).with({.worker = 0}).submit(gate.input(), 1);
  ASSERT_TRUE(gate.reached());
  const Ref<Number> impatient = TASK(lease, add).with({.timeout = 20ms}).submit(slow, 1);
  const Ref<Number> patient = TASK(lease, add).submit(slow, 2);
  EXPECT_TRUE(
      ref_fails_with(TASK(lease, add).submit(impatient, 1), ErrorCode::Timeout, {"before it"}));
  gate.open();
  EXPECT_EQ(patient.get(), 3U);
  EXPECT_EQ(process_of(lease, 0), process);

  const Gate closed;
  const Ref<Number> stuck = TASK(lease, gated)
                                .with({.worker = 0, .timeout = short_timeout() / 4})
                                .submit(closed.input(), 1);
  const Ref<Number> behind = TASK(lease, add).with({.worker = 0}).submit(1, 1);
  EXPECT_TRUE(ref_fails_with(stuck, ErrorCode::Timeout, {"gated", "executor was stopped"}));
  EXPECT_EQ(behind.get(), 2U);
}

TEST_P(EndToEnd, OrderPutsTheRestoringOfStateBeforeTasksThatNeedIt) {
  Lease lease = lease_of("tasks", two_processes);
  const auto note = TASK(lease, note).with({.worker = 0, .needs_state = true});
  EXPECT_EQ(note.submit(7).get(), Numbers{7});
  kill_worker(lease, 0);
  EXPECT_TRUE(ref_fails_with(note.submit(8), ErrorCode::StateLost, {"note", "worker 0"}));
  EXPECT_TRUE(log.gets(LogLevel::Warning, "worker 0 has restarted"));

  // The callback needs a value that is itself lost with the worker.
  const Ref<Numbers> seed =
      TASK(lease, count_from).with({.worker = 0, .retries = 1}).submit(0, many);
  lease.on_worker_start([&](unsigned worker) {
    TASK(lease, note).with({.worker = worker})(TASK(lease, sum).submit(seed));
  });
  for (unsigned round = 0; round < 2; ++round) {
    EXPECT_EQ(note.submit(1).get(), (Numbers{total_of(0, many), 1}));
    ::kill(process_of(lease, 1), SIGKILL);
    kill_worker(lease, 0);
  }
  lease.release();
}

TEST_P(EndToEnd, OrderHasTheRestoringOfStateWaitForWhatItSubmitsAndRunWhatItReads) {
  Lease lease = lease_of("tasks");
  const auto note = TASK(lease, note).with({.needs_state = true});
  const Ref<Numbers> seed = TASK(lease, count_from).with({.retries = 1}).submit(0, many);
  lease.on_worker_start([&](unsigned /*worker*/) {
    note.submit(TASK(lease, accumulate_slowly).submit(seed.get().size(), Numbers()));
  });
  kill_worker(lease, 0);
  EXPECT_EQ(note(1), (Numbers{many, 1}));
  EXPECT_TRUE(fails_with(
      [&] {
        lease.on_worker_start([&](unsigned /*worker*/) { TASK(lease, refuse).submit("unseen"); });
      },
      ErrorCode::FunctionFailed, {"unseen"}));
  EXPECT_TRUE(ref_fails_with(note.submit(2), ErrorCode::StateLost));
  lease.release();
}

TEST_P(EndToEnd, OrderPutsATaskOnAnIdleWorkerAndNotBehindAnOrdinaryCall) {
  const Lease lease = lease_of("tasks", two_processes);
  for (const unsigned busy : {0U, 1U}) {
    const Gate gate;
    auto call = std::async(std::launch::async,
                           [&] { TASK(lease, gated).with({.worker = busy})(gate.input(), 0); });
    EXPECT_TRUE(gate.reached());
    for (Number i = 0; i < 4; ++i)
      EXPECT_TRUE(TASK(lease, add).submit(i, i).wait_for(hang_timeout));
    gate.open();
    call.get();
  }
}

TEST_P(EndToEnd, OrderOfAnswersDoesNotHoldUpTheTimeoutOfATaskWhoseWorkerIsSilent) {
  const Lease lease = lease_of("tasks");
  TASK(lease, nothing).submit().get();
  const pid_t executor = process_of(lease, 0);
  ASSERT_EQ(::kill(executor, SIGSTOP), 0);
  // Its threads stop one by one, and not before the call returns.
  ASSERT_TRUE(eventually([&] {
    const std::filesystem::directory_iterator threads(fmt::format("/proc/{}/task", executor));
    return std::all_of(begin(threads), end(threads), [](const auto& thread) {
      return read_file(thread.path() / "stat").find(") T ") != std::string::npos;
    });
  }));
  EXPECT_TRUE(
      ref_fails_with(TASK(lease, nothing).with({.timeout = 10ms}).submit(), ErrorCode::Timeout));
  EXPECT_TRUE(log.gets(LogLevel::Detail, "was stopped for a call"));
}

TEST_P(EndToEnd, OrderOfTasksShowsInATrace) {
  static_cast<void>(client());
  ::setenv("RFAAS_TRACE", std::string(home / "trace.json").c_str(), 1);
  {
    const Lease lease = lease_of("tasks", two_processes);
    const Ref<Numbers> first = TASK(lease, count_from).with({.worker = 0}).submit(0, many);
    TASK(lease, sum).with({.worker = 1})(first);
  }
  ::unsetenv("RFAAS_TRACE");
  std::map<std::string, std::pair<double, double>> runs;
  const settings::JsonValue trace = settings::parse_json(read_file(home / "trace.json"));
  for (const settings::JsonValue& event : trace.children.at(1).children) {
    std::map<std::string, std::string> members;
    for (const settings::JsonValue& member : event.children) members[member.key] = member.text;
    if (members["ph"] != "X") continue;
    runs[members["name"]] = {std::stod(members["ts"]), std::stod(members["dur"])};
  }
  ASSERT_EQ(runs.size(), 2U);
  EXPECT_GT(runs["count_from"].second, 0);
  EXPECT_GT(runs["sum"].first, runs["count_from"].first + runs["count_from"].second);
}

}  // namespace
}  // namespace rfaas::test
