#include <gmock/gmock.h>

#include <atomic>
#include <future>

#include "tests/typed/look_up.hpp"

namespace rfaas::test {
namespace {

void crash_worker(const Lease& lease, unsigned worker = 0) {
  EXPECT_THROW(TYPED(lease, crash).with({.worker = worker})(), Error);
}

std::int64_t state_of(const Lease& lease, unsigned worker = 0) {
  return TYPED(lease, recall).with({.worker = worker, .needs_state = true})();
}

testing::AssertionResult has_lost_state(const Lease& lease, unsigned worker = 0) {
  return fails_with([&] { state_of(lease, worker); }, ErrorCode::StateLost,
                    {"recall", "worker " + std::to_string(worker), "on_worker_start"});
}

TEST_P(EndToEnd, AStateThatIsLostIsLoggedAndFailsTheCallsThatNeedIt) {
  const Lease lease =
      lease_of("typed", {.cores = 2, .hot_timeout = 0ms, .process_per_worker = true});
  TYPED(lease, store).with({.worker = 0})(5);
  EXPECT_EQ(state_of(lease), 5);

  crash_worker(lease, 1);
  EXPECT_TRUE(has_lost_state(lease, 1));
  EXPECT_EQ(state_of(lease), 5);
  crash_worker(lease, 0);
  EXPECT_TRUE(has_lost_state(lease));
  EXPECT_EQ(TYPED(lease, recall).with({.worker = 0})(), 0);
  EXPECT_TRUE(has_lost_state(lease));  // Now it finds the worker idle.

  EXPECT_TRUE(log.gets(LogLevel::Warning, "worker 0 has restarted"));
  EXPECT_THAT(log.text(LogLevel::Warning), Not(testing::HasSubstr("worker 1 has restarted")));
}

TEST_P(EndToEnd, ACallbackSetsUpEachWorkerNowAndAfterEveryStart) {
  std::atomic<unsigned> runs = 0;
  Lease lease = lease_of("typed", {.cores = 2, .hot_timeout = 0ms});
  lease.on_worker_start([&](unsigned worker) {
    TYPED(lease, store)(100 + worker);  // It names no worker, and so goes to this one.
    EXPECT_EQ(state_of(lease, worker), 100 + worker);
    ++runs;
  });
  EXPECT_EQ(runs, 2);
  crash_worker(lease);  // The other shares its process.
  EXPECT_EQ(state_of(lease, 0), 100);
  EXPECT_EQ(state_of(lease, 1), 101);
  EXPECT_EQ(runs, 4);

  lease.resize(3);
  EXPECT_EQ(state_of(lease, 2), 102);
  lease.resize(1);
  lease.resize(2);
  EXPECT_EQ(state_of(lease, 1), 101);
  EXPECT_EQ(runs, 6);

  lease.on_worker_start({});
  EXPECT_EQ(state_of(lease), 100);
  crash_worker(lease);
  EXPECT_TRUE(has_lost_state(lease));
}

TEST_P(EndToEnd, CallsOfOthersWaitWhileAWorkerIsRestored) {
  std::promise<void> entered;
  std::promise<void> may_leave;
  unsigned runs = 0;
  Lease lease = lease_of("typed", {.cores = 2, .hot_timeout = 0ms, .process_per_worker = true});
  lease.on_worker_start([&](unsigned /*worker*/) {
    if (++runs == 3) {
      entered.set_value();
      may_leave.get_future().wait();
    }
    TYPED(lease, store)(7);
  });
  crash_worker(lease);
  entered.get_future().wait();

  std::array<std::int64_t, 2> values{};
  const Function recall = lease.function("recall");
  Future plain = recall.async({}, std::span(values).first(1), {.worker = 0});
  Future needy = recall.async({}, std::span(values).last(1), {.worker = 0, .needs_state = true});
  EXPECT_TRUE(fails_with([&] { TYPED(lease, nothing).with({.worker = 0, .timeout = 20ms})(); },
                         ErrorCode::Timeout, {"before it was sent"}));
  EXPECT_EQ(TYPED(lease, recall)(), 7);  // The other worker serves meanwhile.
  EXPECT_FALSE(plain.ready());
  may_leave.set_value();
  plain.get();
  needy.get();
  EXPECT_THAT(values, testing::Each(7));
}

TEST_P(EndToEnd, ACallbackThatThrowsLeavesTheStateLostUntilOneSucceeds) {
  std::atomic<bool> works = false;
  Lease lease = lease_of("typed");
  const auto set_up = [&](unsigned /*worker*/) {
    if (!works) throw std::runtime_error("no shards");
    TYPED(lease, store)(9);
  };
  EXPECT_THROW(lease.on_worker_start(set_up), std::runtime_error);
  EXPECT_TRUE(has_lost_state(lease));
  works = true;
  crash_worker(lease);
  EXPECT_EQ(state_of(lease), 9);
  works = false;
  crash_worker(lease);
  EXPECT_TRUE(has_lost_state(lease));
  EXPECT_TRUE(log.gets(LogLevel::Warning, "on_worker_start failed for worker 0: no shards"));
  EXPECT_EQ(TYPED(lease, increment)(1), 2);
}

TEST_P(EndToEnd, AWorkerThatDiesUnderItsCallbackIsSetUpAgainButNotForEver) {
  std::atomic<int> crashes_left = 0;
  Lease lease = lease_of("typed");
  lease.on_worker_start([&](unsigned /*worker*/) {
    TYPED(lease, store)(3);
    if (crashes_left-- > 0) crash_worker(lease);
  });
  crashes_left = 2;
  crash_worker(lease);
  EXPECT_EQ(state_of(lease), 3);
  crashes_left = 100;
  crash_worker(lease);
  EXPECT_TRUE(has_lost_state(lease));
  EXPECT_EQ(crashes_left, 97);
}

TEST_P(EndToEnd, ACallbackMayReleaseItsLeaseButNotReplaceItself) {
  Lease lease = lease_of("typed", {.cores = 2, .hot_timeout = 0ms});
  EXPECT_TRUE(
      fails_with([&] { lease.on_worker_start([&](unsigned) { lease.on_worker_start({}); }); },
                 ErrorCode::InvalidArgument, {"cannot replace itself"}));
  lease.on_worker_start([&](unsigned /*worker*/) { lease.release(); });
  EXPECT_TRUE(fails_with([&] { state_of(lease); }, ErrorCode::LeaseEnded));
  EXPECT_TRUE(fails_with([&] { lease.on_worker_start([](unsigned) {}); }, ErrorCode::LeaseEnded));
}

}  // namespace
}  // namespace rfaas::test
