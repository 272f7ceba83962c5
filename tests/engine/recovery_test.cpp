#include "rfaaslib/leases/recovery.hpp"

#include <gtest/gtest.h>

#include <csignal>

namespace rfaas::detail {
namespace {

using namespace std::chrono_literals;
using Action = ExecutorRecovery::Action;
using Verdict = RestartPolicy::Verdict;
using wire::Progress;
using enum Loss::Kind;

constexpr base::Deadline start(1h);

ExecutorRecovery serving(bool shares_memory) {
  ExecutorRecovery recovery("n1", shares_memory, 10s);
  recovery.on_open();
  return recovery;
}

TEST(ExecutorRecovery, AFailedConnectionWaitsForTheNodeToTellTheCauseButNotForEver) {
  ExecutorRecovery recovery = serving(false);
  EXPECT_EQ(recovery.next(start), Action::None);
  recovery.on_connection_failed("reset");
  EXPECT_EQ(recovery.next(start), Action::Stop);
  EXPECT_EQ(recovery.next(start + 9s), Action::None);
  EXPECT_EQ(recovery.next_check(start + 9s), start + 10s);
  EXPECT_EQ(recovery.next(start + 10s), Action::Disconnect);
  recovery.on_disconnected();
  EXPECT_EQ(recovery.next(start + 10s), Action::Resolve);
}

TEST(ExecutorRecovery, ADeadlineWaitsForNoNodeButTheOtherCallsWaitForItsProof) {
  ExecutorRecovery recovery = serving(false);
  recovery.on_call_aborted();
  EXPECT_EQ(recovery.next(start), Action::Stop);
  EXPECT_EQ(recovery.next(start), Action::Disconnect);
  recovery.on_disconnected();
  EXPECT_EQ(recovery.next(start), Action::None);
  recovery.on_report({});
  EXPECT_EQ(recovery.next(start), Action::Resolve);
}

TEST(ExecutorRecovery, ADeadlineWaitsBrieflyForABacktrace) {
  for (const bool answered : {true, false}) {
    ExecutorRecovery recovery = serving(false);
    recovery.expect_backtraces();
    recovery.on_call_aborted();
    EXPECT_EQ(recovery.next(start), Action::Stop);
    EXPECT_EQ(recovery.next(start), Action::None);
    EXPECT_EQ(recovery.next_check(start), start + 250ms);
    if (answered) recovery.on_report({});
    EXPECT_EQ(recovery.next(start + (answered ? 1ms : 250ms)), Action::Disconnect);
  }
}

TEST(ExecutorRecovery, AnExecutorThatSharesMemoryIsGoneBeforeItsCallsEnd) {
  for (const bool ours : {true, false}) {
    ExecutorRecovery recovery = serving(true);
    recovery.on_call_aborted();
    EXPECT_EQ(recovery.next(start), Action::Stop);
    EXPECT_EQ(recovery.next(start), Action::Kill);
    recovery.on_kill(ours);
    EXPECT_EQ(recovery.next(start), Action::None);
    EXPECT_EQ(recovery.next(start + 2s), ours ? Action::Disconnect : Action::None);
    recovery.on_process_gone();
    EXPECT_EQ(recovery.next(start + 2s), Action::Disconnect);
  }
}

class PostMortemOfACrash : public testing::Test {
 protected:
  Loss::Kind judge(std::uint32_t place, std::uint64_t number, std::uint64_t answered = 4) {
    call.callee = &callee;
    call.state.number = number;
    return post_mortem.judge(call, place, answered).kind;
  }

  Callee callee;
  Call call;
  PostMortem post_mortem{
      "n1",
      wire::ExecutorEnded{
          .culprit = 0,
          .culprit_call = 5,
          .signal = SIGSEGV,
          .progress = {Progress::running(5), Progress::running(6), Progress::finished(4)}},
      {},
      {}};
};

TEST_F(PostMortemOfACrash, TellsTheCulpritFromBystandersAndFromCallsThatHadNotStarted) {
  EXPECT_EQ(judge(0, 5), Suspect);
  EXPECT_EQ(judge(0, 6), NotStarted);
  EXPECT_EQ(judge(1, 5), Bystander);
  EXPECT_EQ(judge(1, 6), Bystander);
  EXPECT_EQ(judge(1, 7), NotStarted);
  EXPECT_EQ(judge(2, 5), NotStarted);
}

TEST_F(PostMortemOfACrash, DoesNotBlameACallThatHadFinishedForALaterOnesExit) {
  post_mortem.report = {.progress = {Progress::running(7)}};
  EXPECT_EQ(judge(0, 6), Bystander);
  EXPECT_EQ(judge(0, 7), Suspect);
}

TEST_F(PostMortemOfACrash, CountsEveryCallAsStartedWithNoReport) {
  post_mortem.report.reset();
  EXPECT_EQ(judge(0, 30), Suspect);
}

TEST_F(PostMortemOfACrash, TakesNoRecordForProofThatTheRepliesContradict) {
  EXPECT_EQ(judge(2, 9, 8), Bystander);
}

TEST_F(PostMortemOfACrash, DoesNotMoveACallForEverWhoseArrivalEndsExecutors) {
  post_mortem.report = {.signal = SIGSEGV, .progress = {Progress::finished(4)}};
  for (; judge(0, 5) == NextToStart; ++call.state.suspect_moves) {
    ASSERT_LT(call.state.suspect_moves, 100);
  }
  EXPECT_GT(call.state.suspect_moves, 0);
  EXPECT_EQ(judge(0, 5), Suspect);
}

TEST(RestartPolicy, GivesUpOnlyOnTheLibrarysOwnFailuresInARow) {
  RestartPolicy policy;
  for (const bool crashed_at_start : {true, true, false, true, true}) {
    EXPECT_EQ(policy.on_ended(crashed_at_start), Verdict::TryAgain);
    policy.on_started();
  }
  EXPECT_EQ(policy.on_ended(true), Verdict::GiveUp);
}

TEST(RestartPolicy, KeepsTryingThroughAShortageWithPausesThatGrow) {
  RestartPolicy policy;
  base::Deadline earlier = start;
  for (unsigned failures = 1; failures < 100; ++failures) {
    EXPECT_EQ(policy.on_failed_start(ErrorCode::SystemError, start),
              failures == 3 ? Verdict::RefuseForNow : Verdict::TryAgain);
    EXPECT_GE(policy.due(), earlier);
    earlier = policy.due();
  }
  EXPECT_EQ(policy.due(), start + 5s);
}

}  // namespace
}  // namespace rfaas::detail
