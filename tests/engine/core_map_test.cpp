#include "rfaaslib/calls/core_map.hpp"

#include <gmock/gmock.h>

namespace rfaas::detail {
namespace {

using Sharing = CoreMap::Sharing;

TEST(CoreMap, AWorkerIsToldWhichCpusToKeepAwayFrom) {
  CoreMap cores;
  cores.reserve(3);
  EXPECT_EQ(cores.note(0, 4, 1), std::nullopt);
  EXPECT_EQ(cores.note(1, 1, 1), Sharing::WithCaller);
  EXPECT_EQ(cores.note(2, 4, 1), Sharing::WithWorker);
  const auto plan = cores.plan_move(1, Sharing::WithCaller, 1, {});
  EXPECT_THAT(std::vector(plan.begin(), plan.end()), testing::ElementsAre(1, 4, 4));
}

TEST(CoreMap, SharingThatNeverEndsCostsFewAttempts) {
  CoreMap cores;
  cores.reserve(1);
  int attempts = 0;
  for (int microseconds = 0; microseconds < 1'000'000; microseconds += 10) {
    const base::Deadline now{std::chrono::microseconds(microseconds)};
    attempts += cores.plan_move(0, Sharing::WithCaller, 0, now).empty() ? 0 : 1;
  }
  EXPECT_GT(attempts, 5);
  EXPECT_LT(attempts, 40);
}

}  // namespace
}  // namespace rfaas::detail
