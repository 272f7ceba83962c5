#include "base/os/backoff.hpp"

#include <gtest/gtest.h>

namespace rdmalib {
namespace {

TEST(Backoff, LeavesTheCoreToItsSiblingOnceAnAnswerIsLate) {
  base::Backoff backoff;
  EXPECT_FALSE(backoff.is_relaxed());
  while (!backoff.is_relaxed() && backoff.keep_spinning(std::chrono::seconds(30))) {
  }
  EXPECT_TRUE(backoff.is_relaxed());
}

}  // namespace
}  // namespace rdmalib
