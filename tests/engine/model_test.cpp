#include <gtest/gtest.h>

#include "tests/engine/model.hpp"

namespace rfaas::detail {
namespace {

using Seen = std::map<std::string, unsigned>;

/// Runs many seeds to their end, and has `check` look at each call.
Seen simulate(Model::Faults faults, const std::function<void(const Model::Tracked&)>& check) {
  Seen seen;
  for (std::uint64_t seed = 1; seed <= 300 && !testing::Test::HasFailure(); ++seed) {
    SCOPED_TRACE(seed);
    Model model(seed, faults);
    try {
      for (int step = 0; step < 5000; ++step) model.step();
      model.drain();
    } catch (const std::logic_error& broken) {
      ADD_FAILURE() << "this rule was broken: " << broken.what();
      break;
    }
    for (const Model::Tracked& call : model.calls()) {
      EXPECT_EQ(call.ends, 1);
      EXPECT_LE(call.runs, call.settings.retries == 0 ? 1U : ~0U);
      check(call);
    }
    for (const auto& [what, times] : model.seen()) seen[what] += times;
  }
  return seen;
}

std::optional<ErrorCode> code_of(const Call& call) {
  return call.error ? std::optional(call.error->code()) : std::nullopt;
}

TEST(Model, WithNoFaultEveryCallRunsOnceAndSucceeds) {
  Seen seen = simulate({}, [](const Model::Tracked& call) {
    EXPECT_EQ(call.runs, 1);
    EXPECT_EQ(code_of(call), std::nullopt);
  });
  EXPECT_GT(seen["resized"], 100);
}

TEST(Model, ACallThatAlwaysCrashesUsesUpNoRetriesButItsOwn) {
  Seen seen = simulate({.poison = true}, [](const Model::Tracked& call) {
    if (!call.poison && call.settings.retries > 0) {
      EXPECT_EQ(code_of(call), std::nullopt);
    } else if (call.error) {
      EXPECT_GT(call.runs, call.settings.retries) << call.error->what();
    }
    EXPECT_TRUE(call.error || !call.poison);
  });
  for (const char* what : {"moved for free", "FunctionCrashed", "ExecutorLost"}) {
    EXPECT_GT(seen[what], 100) << what;
  }
}

TEST(Model, OnlyACallThatAsksForItTimesOutOrIsCancelled) {
  Seen seen = simulate({.aborts = true}, [](const Model::Tracked& call) {
    EXPECT_TRUE(code_of(call) != ErrorCode::Timeout || call.has_timeout);
    EXPECT_TRUE(code_of(call) != ErrorCode::Cancelled || call.cancelled);
  });
  for (const char* what : {"ended unsent", "withdrawn", "aborted while preparing",
                           "stopped for a call", "Timeout", "Cancelled"}) {
    EXPECT_GT(seen[what], 100) << what;
  }
}

TEST(Model, UnderEveryFaultAtOnceEachCallEndsOnceAndRunsAgainOnlyWithRetries) {
  Seen seen = simulate({.aborts = true, .poison = true, .outside = true},
                       [](const Model::Tracked& call) { EXPECT_TRUE(call.error || !call.poison); });
  for (const char* what : {"result", "withdrawn", "moved for free", "lost", "resized"}) {
    EXPECT_GT(seen[what], 100) << what;
  }
}

}  // namespace
}  // namespace rfaas::detail
