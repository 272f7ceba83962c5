#include <gmock/gmock.h>
#include <sys/resource.h>

#include <csignal>
#include <future>
#include <numeric>

#include "tests/end_to_end/counting.hpp"
#include "tests/typed/look_up.hpp"

namespace rfaas::test {
namespace {

using Counted = std::vector<std::uint32_t>;

Counted counted_to(std::size_t count) {
  Counted numbers(count);
  std::iota(numbers.begin(), numbers.end(), 0U);
  return numbers;
}

TEST_P(EndToEnd, AFunctionTakesAndReturnsValuesOfEveryKind) {
  const Lease lease = lease_of("typed");
  TYPED(lease, nothing)();
  EXPECT_EQ(TYPED(lease, increment)(41), 42);
  EXPECT_EQ(TYPED(lease, describe)('a', "bc", {1.0, 20}, {100.0, 200.0}), "abc321");
  EXPECT_EQ(TYPED(lease, describe)('a', "", {}, {}), "a0");
  EXPECT_EQ(TYPED(lease, longest)(std::vector<std::string>{"a", "ccc", "", "bb"}), "ccc");
  for (const std::size_t size : {0UL, 3UL, 487UL, 488UL, 600UL, 9000UL}) {
    EXPECT_EQ(TYPED(lease, measure)(std::string(size, 'x'), 'x', "xyx"), size * 1000 + 2);
  }

  const typed::Everything everything{
      {{"one", {typed::Matrix{2, {1, 2, 3, 4}}, std::nullopt}}, {"", {}}},
      {"a", ""},
      {typed::Colour::Green, {0.5, 7}},
      {true, false, true}};
  EXPECT_EQ(TYPED(lease, reflect)(everything), everything);

  typed::Block block;
  std::iota(block.begin(), block.end(), 0U);
  EXPECT_TRUE(std::ranges::equal(TYPED(lease, reverse)(block), block | std::views::reverse));
}

TEST_P(EndToEnd, AResultOfAnySizeArrivesAndItsFunctionRunsOnce) {
  const Lease lease = lease_of("typed");
  const auto count_to = TYPED(lease, count_to);
  const std::uint32_t most = emulated() ? 100'000 : 4'000'000;
  std::uint32_t calls = 0;
  for (const std::uint32_t count :
       {0U, 126U, 127U, 128U, 129U, 2048U, 2049U, 2049U, most, most, 1U, most}) {
    EXPECT_TRUE(count_to(count) == counted_to(count)) << count;
    EXPECT_EQ(TYPED(lease, runs)(), ++calls);
  }
  EXPECT_EQ(lease.pool().statistics().allocations, 0);
}

TEST_P(EndToEnd, LargeSpansInPoolMemoryAreNotCopied) {
  const Lease lease = lease_of("typed");
  rdmalib::Buffer<std::uint32_t> first(lease.pool(), 100'000);
  rdmalib::Buffer<char> odd(lease.pool(), 1027);
  std::iota(first.begin(), first.end(), 0U);
  std::ranges::fill(odd, 'x');
  const Counted last{7, 8, 9};
  const std::size_t held = lease.pool().statistics().allocated_bytes;

  const Gate gate;
  auto joining = std::async([&] { return TYPED(lease, join)(first, gate.input(), odd, last); });
  EXPECT_TRUE(gate.reached());
  EXPECT_LT(lease.pool().statistics().allocated_bytes, held + 16 * kib);
  if (GetParam() == Transport::Shm) first[5] = 55;  // The function sees this only in place.
  gate.open();

  Counted expected(first.begin(), first.end());
  expected.insert(expected.end(), odd.size(), 'x');
  expected.insert(expected.end(), last.begin(), last.end());
  EXPECT_TRUE(joining.get() == expected);

  // More of them than a request has ranges, and one in ordinary memory.
  const std::span some = std::span(first).subspan(1000, 301);
  const Counted plain(some.begin(), some.end());
  EXPECT_EQ(TYPED(lease, add_up)(some, some, plain, some, some, some, some, some, some),
            9U * 301 * 1150);
}

TEST_P(EndToEnd, ThreadsGetTheirOwnLargeResultsFromOneWorker) {
  const Lease lease = lease_of("typed");
  const auto count_to = TYPED(lease, count_to);
  const auto call_often = [&](std::uint32_t step) {
    for (std::uint32_t round = 0; round < 60; ++round) {
      const std::uint32_t count = round % 20 == 19 ? step * round : round;
      if (count_to(count) != counted_to(count) || TYPED(lease, increment)(round) != round + 1)
        return false;
    }
    return true;
  };
  std::array threads{std::async(call_often, 50), std::async(call_often, 700),
                     std::async(call_often, 1100)};
  for (auto& thread : threads) EXPECT_TRUE(thread.get());
  EXPECT_EQ(TYPED(lease, runs)(), 180);
}

TEST_P(EndToEnd, AFunctionWhoseResultFindsNoRoomInTheClientLeavesItsWorkerServing) {
  const Lease lease = lease_of("typed");
  const auto count_to = TYPED(lease, count_to);
  // The pool's segments are files in memory.
  rlimit before{};
  ASSERT_EQ(::getrlimit(RLIMIT_FSIZE, &before), 0);
  const rlimit lower{8 * mib, before.rlim_max};
  const auto handler = std::signal(SIGXFSZ, SIG_IGN);
  ASSERT_EQ(::setrlimit(RLIMIT_FSIZE, &lower), 0);
  EXPECT_TRUE(fails_with([&] { count_to(4'000'000); }, ErrorCode::OutOfMemory, {"count_to"}));
  ASSERT_EQ(::setrlimit(RLIMIT_FSIZE, &before), 0);
  static_cast<void>(std::signal(SIGXFSZ, handler));
  EXPECT_EQ(count_to(1000), counted_to(1000));
  EXPECT_EQ(TYPED(lease, runs)(), 2);
}

TEST_P(EndToEnd, AFunctionWhoseResultIsLostOnItsWayRunsAgainOnlyWithRetries) {
  if (on_a_card())
    GTEST_SKIP() << "a card cannot register the unreadable result, and so fails earlier";
  for (const unsigned retries : {0U, 1U}) {
    const Lease lease = lease_of("typed");
    const auto spoil_once =
        lease.function<std::string(std::string_view)>("spoil_once").with({.retries = retries});
    const std::string marker = home / ("spoilt-" + std::to_string(retries));
    if (retries == 0) {
      EXPECT_TRUE(
          fails_with([&] { spoil_once(marker); }, ErrorCode::ExecutorLost, {"spoil_once has run"}));
    }
    EXPECT_TRUE(same_bytes(spoil_once(marker), std::string(mib, 'x')));
  }
}

TEST_P(EndToEnd, ADrainingNodeStillDeliversALargeResult) {
  const Lease lease = lease_of("typed");
  const Counted numbers = counted_to(50'000);
  const Gate gate;
  auto joining = std::async([&] { return TYPED(lease, join)(numbers, gate.input(), {}, {}); });
  EXPECT_TRUE(gate.reached());
  manager().process().signal(SIGTERM);
  EXPECT_TRUE(eventually([&] {
    return fails_with([&] { lease_of("typed", {.cores = 99}); }, ErrorCode::NoCapacity,
                      {"draining"});
  }));
  gate.open();
  EXPECT_TRUE(joining.get() == numbers);
  EXPECT_EQ(manager().process().wait(), 0);
}

TEST_P(EndToEnd, CallsThatAreTypedHaveDeadlinesAndRetries) {
  const Lease lease = lease_of("typed");
  const auto join = TYPED(lease, join);
  const Counted numbers = counted_to(5000);
  const Gate never_opened;
  EXPECT_TRUE(
      fails_with([&] { join.with({.timeout = 50ms})(numbers, never_opened.input(), {}, {}); },
                 ErrorCode::Timeout));

  const pid_t executor = TYPED(lease, process)();
  const Gate gate;
  auto joining =
      std::async([&] { return join.with({.retries = 1})(numbers, gate.input(), {}, {}); });
  EXPECT_TRUE(gate.reached());
  ::kill(executor, SIGKILL);
  EXPECT_TRUE(gate.reached(2));
  gate.open();
  EXPECT_EQ(joining.get(), numbers);
  EXPECT_TRUE(fails_with([&] { join.with({.worker = 1})({}, "", {}, {}); },
                         ErrorCode::InvalidArgument, {"no worker 1"}));
}

TEST_P(EndToEnd, AFunctionOfOtherTypesIsRefusedWithBothSignatures) {
  const Lease lease = lease_of("typed");
  EXPECT_EQ(lease.function("increment").signature(), "(i64)->i64");
  EXPECT_TRUE(fails_with([&] { static_cast<void>(lease.function<double(int)>("increment")); },
                         ErrorCode::InvalidArgument, {"increment", "(i64)->i64", "(i32)->f64"}));
  EXPECT_TRUE(fails_with([&] { static_cast<void>(lease.function<void()>("bytes")); },
                         ErrorCode::InvalidArgument, {"takes bytes", "()->void"}));
}

TEST_P(EndToEnd, AFunctionIsNotRunOnArgumentsThatAreCutOffOrTooLong) {
  const Lease lease = lease_of("typed");
  const auto refuses = [&](const char* name, std::string_view input, std::string_view words) {
    std::array<char, 8> output{};
    return fails_with([&] { lease.function(name).execute(input, output); },
                      ErrorCode::FunctionFailed, {"its arguments do not fit", words});
  };
  EXPECT_TRUE(refuses("count_to", "abc", "in argument 1, 3 bytes are no u32: they are cut off"));
  EXPECT_TRUE(refuses("count_to", "abcde", "too many"));
  EXPECT_TRUE(refuses("nothing", "a", "too many"));
  EXPECT_TRUE(refuses("measure", "abc", "cut off"));
  EXPECT_TRUE(refuses("measure", std::string(32, '\xff'), "cut off"));
  EXPECT_EQ(TYPED(lease, runs)(), 0);

  const std::array<std::uint32_t, 1> count{1000};
  EXPECT_TRUE(fails_with([&] { lease.function("count_to").execute(count, {}); },
                         ErrorCode::OutputTooSmall, {"4000"}));
  EXPECT_TRUE(fails_with([&] { TYPED(lease, fail)("no luck"); }, ErrorCode::FunctionFailed,
                         {"fail failed: no luck"}));
}

TEST_P(EndToEnd, ASmallTypedCallAllocatesNothing) {
  const Lease lease = lease_of("typed");
  const auto increment = TYPED(lease, increment);
  const auto measure = TYPED(lease, measure);
  const auto describe = TYPED(lease, describe);
  const auto call_all = [&] {
    return increment(1) == 2 && measure.with({.timeout = hang_timeout})("xx", 'x', "x") == 2001 &&
           describe('a', "b", {}, {}) == "ab0";
  };
  // A call that waits for long gets a record, which is then reused.
  static_cast<void>(lease.function("nothing").async({}, {}).get());
  EXPECT_TRUE(call_all());
  const Counts before = counts_of_this_thread();
  for (int round = 0; round < 100; ++round) ASSERT_TRUE(call_all());
  EXPECT_EQ(counts_of_this_thread(), before);
  EXPECT_GT(before.allocations, 0);
}

TEST_P(EndToEnd, ALibraryOfVersion1LoadsAndHasNoSignatures) {
  const Lease lease = lease_of("version_1");
  EXPECT_EQ(lease.function("size_of").signature(), "");
  EXPECT_EQ(result_of<std::uint64_t>(lease.function("size_of"), std::string_view("abc")), 3);
}

}  // namespace
}  // namespace rfaas::test
