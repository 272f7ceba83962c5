#include "rfaaslib/calls/completions.hpp"

#include <gtest/gtest.h>

#include <random>

namespace rfaas::detail {
namespace {

/// Threads that compete for cores, sleep for their calls and leave for good, in a random order.
TEST(Completions, NoSleeperStaysQueuedOnceTheOtherThreadsHaveLeft) {
  enum class Doing : std::uint8_t { Running, Competing, Sleeping };
  struct Thread {
    Doing doing = Doing::Running;
    Call call;
  };
  std::size_t queued = 0;
  for (unsigned seed = 1; seed <= 200; ++seed) {
    std::mt19937 random(seed);
    Completions completions;
    std::vector<Thread> threads(2 + seed % 40);
    const auto step = [&](Thread& thread, bool leaving) {
      Call& call = thread.call;
      if (thread.doing == Doing::Competing) {
        completions.remove_competitor();
        thread.doing = Doing::Running;
      } else if (thread.doing == Doing::Sleeping && call.state.sleeper == Sleeper::Asleep) {
        completions.complete(call);
      } else if (thread.doing == Doing::Sleeping) {
        // One that is still queued wakes only by chance, as when its wait times out.
        if (call.state.sleeper == Sleeper::Queued && (leaving || random() % 20 != 0)) return;
        completions.end_sleep(call);
        thread.doing = Doing::Running;
      } else if (!leaving && random() % 2 == 0) {
        call.state = {};
        call.enter(Phase::InFlight);
        completions.begin_sleep(call);
        thread.doing = Doing::Sleeping;
      } else if (!leaving) {
        thread.doing = completions.swap_with_sleeper(call) ? Doing::Sleeping : Doing::Competing;
        if (thread.doing == Doing::Competing) completions.add_competitor();
      }
      completions.wakeups().take();
    };
    for (int turn = 0; turn < 2000; ++turn) step(threads[random() % threads.size()], false);
    queued += completions.has_queued_sleepers() ? 1U : 0U;
    for (int turn = 0; turn < 20'000; ++turn) step(threads[random() % threads.size()], true);
    ASSERT_EQ(std::ranges::count(threads, Doing::Running, &Thread::doing), threads.size()) << seed;
    ASSERT_FALSE(completions.has_watchers());
  }
  EXPECT_GT(queued, 100);
}

}  // namespace
}  // namespace rfaas::detail
