#include "rfaaslib/calls/completions.hpp"

#include <gtest/gtest.h>

#include <random>

namespace rfaas::detail {
namespace {

enum class Doing : std::uint8_t { Running, Competing, Sleeping };

struct Thread {
  /// One that is `leaving` starts nothing new.
  void step(Completions& completions, std::mt19937& random, bool leaving) {
    if (doing == Doing::Competing) {
      completions.remove_competitor();
      doing = Doing::Running;
    } else if (doing == Doing::Sleeping && call.state.sleeper == Sleeper::Asleep) {
      completions.complete(call);
    } else if (doing == Doing::Sleeping) {
      // One that is still queued wakes only by chance, as when its wait times out.
      if (call.state.sleeper == Sleeper::Queued && (leaving || random() % 20 != 0)) return;
      completions.end_sleep(call);
      doing = Doing::Running;
    } else if (!leaving && random() % 2 == 0) {
      call.state = {};
      call.enter(Phase::InFlight);
      completions.begin_sleep(call);
      doing = Doing::Sleeping;
    } else if (!leaving) {
      doing = completions.swap_with_sleeper(call) ? Doing::Sleeping : Doing::Competing;
      if (doing == Doing::Competing) completions.add_competitor();
    }
    completions.wakeups().take();
  }

  Doing doing = Doing::Running;
  Call call;
};

TEST(Completions, NoSleeperStaysQueuedOnceTheOtherThreadsHaveLeft) {
  std::size_t queued = 0;
  for (unsigned seed = 1; seed <= 200; ++seed) {
    std::mt19937 random(seed);
    Completions completions;
    std::vector<Thread> threads(2 + seed % 40);
    const auto run = [&](int steps, bool leaving) {
      for (; steps > 0; --steps)
        threads[random() % threads.size()].step(completions, random, leaving);
    };
    run(2000, false);
    queued += completions.has_queued_sleepers() ? 1U : 0U;
    run(20'000, true);
    ASSERT_EQ(std::ranges::count(threads, Doing::Running, &Thread::doing), threads.size()) << seed;
    ASSERT_FALSE(completions.has_watchers());
  }
  EXPECT_GT(queued, 100);
}

}  // namespace
}  // namespace rfaas::detail
