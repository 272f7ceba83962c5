#include <gtest/gtest.h>

#include <algorithm>
#include <cstring>

#include "benchmarks/support/cores.hpp"
#include "benchmarks/support/library_copies.hpp"
#include "benchmarks/support/payload.hpp"
#include "benchmarks/support/times.hpp"
#include "tests/support/folder.hpp"

namespace rfaas::bench {
namespace {

TEST(Distribution, TakesPercentilesByNearestRank) {
  Times times;
  for (int time = 200; time > 0; --time) times.emplace_back(time);
  const Distribution distribution(times);
  EXPECT_EQ(distribution.quantile(0), Time(1));
  EXPECT_EQ(distribution.median(), Time(100));
  EXPECT_EQ(distribution.quantile(990), Time(198));
  EXPECT_EQ(distribution.quantile(999), Time(200));
  EXPECT_EQ(Distribution({Time(7)}).quantile(990), Time(7));
}

TEST(TimeSteps, LeavesOutTheWarmUpAndStopsAtTheBudget) {
  int steps = 0;
  EXPECT_EQ(time_steps(50, Time::max(), Time::zero(), [&] { ++steps; }).size(), 50U);
  EXPECT_EQ(steps, 55);
  EXPECT_EQ(time_steps(50, Time::zero(), Time::zero(), [] {}).size(), 1U);
}

TEST(LibraryCopies, EachDiffersFromTheOneBeforeOnlyPastTheLibrarysEnd) {
  const std::string original = test::read_file(test::library("functions"));
  LibraryCopies copies(test::library("functions"));
  const std::string first = test::read_file(copies.next());
  const std::string second = test::read_file(copies.next());
  EXPECT_TRUE(first.starts_with(original) && second.starts_with(original));
  EXPECT_TRUE(first != second);
}

TEST(CoreBinding, GivesTheCoresBackWhenItEnds) {
  const std::vector<unsigned> before = allowed_cores();
  {
    const CoreBinding binding({before.back()});
    EXPECT_EQ(allowed_cores(), std::vector{before.back()});
  }
  EXPECT_EQ(allowed_cores(), before);
}

TEST(Samples, AreKnownOnlyInTheSampleLibrary) {
  EXPECT_EQ(find_sample("some/libfunctions.so", "echo"), Sample::Echo);
  EXPECT_EQ(find_sample("some/libmine.so", "echo"), Sample::Unknown);
}

constexpr std::size_t size = 64;

class ResultCheck : public testing::TestWithParam<Sample> {
 protected:
  /// Does what the sample function does.
  void answer() {
    const auto in = payload.input();
    const auto out = payload.output();
    if (GetParam() == Sample::Reverse) {
      std::ranges::reverse_copy(in, out.begin());
    } else {
      std::memcpy(out.data(), in.data(), GetParam() == Sample::Empty ? 4 : size);
    }
    if (GetParam() != Sample::Square) return;
    for (double& number : std::span(reinterpret_cast<double*>(out.data()), size / sizeof(double))) {
      number *= number;
    }
  }

  CheckedPayload payload{rdmalib::MemoryPool(), {GetParam(), size, size}};
};

TEST_P(ResultCheck, PassesOnlyTheRightSize) {
  answer();
  EXPECT_NO_THROW(payload.check_all(size));
  EXPECT_THROW(payload.check_all(size - 8), std::runtime_error);
}

TEST_P(ResultCheck, RefusesTheResultOfTheCallBefore) {
  payload.stamp(41);
  answer();
  EXPECT_NO_THROW(payload.check_stamp(size));
  payload.stamp(42);
  EXPECT_THROW(payload.check_stamp(size), std::runtime_error);
}

TEST_P(ResultCheck, NoticesAnyWrongByte) {
  for (std::size_t at = 0; at < (GetParam() == Sample::Empty ? 4 : size); ++at) {
    answer();
    payload.output()[at] ^= std::byte{1};
    EXPECT_THROW(payload.check_all(size), std::runtime_error) << "byte " << at;
  }
}

INSTANTIATE_TEST_SUITE_P(Samples, ResultCheck,
                         testing::Values(Sample::Empty, Sample::Echo, Sample::Square,
                                         Sample::Reverse));

}  // namespace
}  // namespace rfaas::bench
