// A call that has not started ends alone, or moves at no cost.

#include <numeric>
#include <set>
#include <thread>

#include "tests/end_to_end/fixture.hpp"

namespace rfaas::test {
namespace {

using Number = std::uint64_t;

/// Until the client has heard that the function is brief, and sends its calls in batches.
void warm_up(const Function& function, const Input& in = {}) {
  for (int i = 0; i < 200; ++i) function.execute(in, {});
}

TEST_P(EndToEnd, ACallThatIsAbortedBeforeItHasStartedEndsAlone) {
  const Lease lease = lease_of("helpful");
  const Function count = lease.function("count_calls");
  EXPECT_EQ(result_of<Number>(count), 1);
  const Gate gate;
  std::string room(kib, '\0');
  Future running = lease.function("gated").async(gate.input(), room);
  ASSERT_TRUE(gate.reached());

  rdmalib::Buffer<char> pooled(lease.pool(), 200 * kib);
  std::string plain(pooled.size(), '?');
  std::ranges::fill(pooled, '?');
  for (const std::span<char> memory : {std::span<char>(plain), std::span<char>(pooled)}) {
    for (const std::size_t size : {8UL, 4 * kib, 100 * kib}) {
      const auto start = [&](const CallOptions& options) {
        return count.async(memory.first(size), memory.last(size), options);
      };
      EXPECT_TRUE(fails_with(start({.timeout = 20ms}), ErrorCode::Timeout, {"before it"}));
      Future cancelled = start({});
      cancelled.cancel();
      EXPECT_TRUE(fails_with(std::move(cancelled), ErrorCode::Cancelled, {"before it"}));
      static_cast<void>(start({}));
    }
  }
  EXPECT_TRUE(fails_with([&] { count.execute({}, room, {.timeout = 20ms}); }, ErrorCode::Timeout));

  pooled = {};
  gate.open();
  EXPECT_EQ(running.get(), gate.input().size());
  EXPECT_EQ(result_of<Number>(count), 2);
  EXPECT_TRUE(same_bytes(plain, std::string(plain.size(), '?')));
}

TEST_P(EndToEnd, CallsAroundWithdrawnOnesKeepTheirOrder) {
  const Lease lease = lease_of("helpful");
  const Gate gate;
  std::string room(kib, '\0');
  Future running = lease.function("gated").async(gate.input(), room);
  ASSERT_TRUE(gate.reached());
  std::vector<Number> counts(100);
  std::vector<Future> calls;
  for (Number& count : counts) {
    calls.push_back(lease.function("count_calls").async({}, std::span(&count, 1), {.worker = 0}));
  }
  for (std::size_t i = 0; i < calls.size(); i += 4) calls[i].cancel();
  for (std::size_t i = 2; i < calls.size(); i += 4) calls[i] = {};
  gate.open();
  for (std::size_t i = 1; i < calls.size(); i += 2) {
    calls[i].get();
    ASSERT_EQ(counts[i], (i + 1) / 2);
    ASSERT_EQ(counts[i - 1], 0);
  }
}

TEST_P(EndToEnd, ACallThatIsCancelledAsItStartsEitherRunsOrDoesNot) {
  const Lease lease = lease_of("helpful");
  const Function count = lease.function("count_calls");
  Number expected = 0;
  for (Number round = 0; round < (emulated() ? 20 : 300); ++round) {
    const std::array<Number, 1> microseconds{round * 2};
    Number napped = 0;
    Number counted = 0;
    Future ahead = lease.function("nap").async(microseconds, std::span(&napped, 1));
    Future call = count.async({}, std::span(&counted, 1));
    call.cancel();
    if (fails_with([&] { call.get(); }, ErrorCode::Cancelled, {"executor was stopped"})) {
      expected = 0;
    } else if (!fails_with([&] { call.get(); }, ErrorCode::Cancelled, {"before it"})) {
      ASSERT_EQ(counted, ++expected);
    }
    // The cancellation may have stopped the executor just as the call's result came.
    const auto now = result_of<Number>(count, {}, {.retries = 1});
    ASSERT_TRUE(now == expected + 1 || (now == 1 && counted != 0)) << now << " " << expected;
    expected = now;
  }
}

TEST_P(EndToEnd, AMapsOwnQueueingDoesNotCountAgainstItsTimeout) {
  for (const unsigned cores : {1U, 2U}) {
    const Lease lease = lease_of("helpful", {.cores = cores, .hot_timeout = 0ms});
    const Function nap = lease.function("nap");
    // The first calls are so brief that a whole ring of the others is sent at once.
    std::vector<Number> in(200, 0);
    in.resize(in.size() + 16 * cores, static_cast<Number>(short_timeout() / 1us) / 25);
    std::vector<Number> out(in.size());
    nap.map(chunks(in, 1), chunks(out, 1), {.timeout = short_timeout() / 2});
    EXPECT_EQ(out, in);
  }
}

TEST_P(EndToEnd, AMapsTimeoutStillEndsACallThatRunsTooLongOrWaitsForAnothers) {
  const Lease lease = lease_of("helpful");
  std::vector<Number> in{0, 1'000'000'000, 0, 0};
  std::vector<Number> out(in.size());
  std::set<std::size_t> timed_out;
  const auto note = [&](std::size_t place, Future call) {
    if (fails_with(std::move(call), ErrorCode::Timeout)) timed_out.insert(place);
  };
  const Function nap = lease.function("nap");
  nap.map_each(chunks(in, 1), chunks(out, 1), note, {.timeout = short_timeout()});
  EXPECT_EQ(timed_out, std::set<std::size_t>{1});

  const Gate gate;
  std::string room(kib, '\0');
  Future running = lease.function("gated").async(gate.input(), room);
  ASSERT_TRUE(gate.reached());
  nap.map_each(chunks(in, 1), chunks(out, 1), note, {.timeout = 20ms});
  EXPECT_EQ(timed_out.size(), in.size());
  gate.open();
  EXPECT_EQ(running.get(), gate.input().size());
}

TEST_P(EndToEnd, AnElementThatAlwaysCrashesFailsAlone) {
  // With one worker nothing runs beside it. With two, a bystander needs leave to run again.
  for (const auto& [cores, retries] : {std::pair{1U, 0U}, {1U, 2U}, {2U, 1U}}) {
    const Lease lease = lease_of("misbehaving", {.cores = cores});
    std::vector<Number> in(300);
    std::iota(in.begin(), in.end(), 0);
    std::vector<Number> out(in.size());
    std::set<std::size_t> failed;
    lease.function("aborts_on_100")
        .map_each(chunks(in, 1), chunks(out, 1),
                  [&](std::size_t place, Future call) {
                    if (place == 100) {
                      EXPECT_TRUE(fails_with(std::move(call), ErrorCode::FunctionCrashed));
                      failed.insert(place);
                    } else if (call.get() != sizeof(Number) || out[place] != place) {
                      failed.insert(place);
                    }
                  },
                  {.retries = retries});
    EXPECT_EQ(failed, std::set<std::size_t>{100});
  }
}

TEST_P(EndToEnd, CallsBehindOneThatIsStoppedMoveToTheNextExecutorInOrder) {
  const Lease lease = lease_of("helpful");
  const Gate gate;
  Future stuck = lease.function("gated").async(gate.input(), {});
  ASSERT_TRUE(gate.reached());
  std::vector<Number> counts(50);
  std::vector<Future> calls;
  for (Number& count : counts) {
    calls.push_back(lease.function("count_calls").async({}, std::span(&count, 1), {.worker = 0}));
  }
  stuck.cancel();
  for (std::size_t i = 0; i < calls.size(); ++i) {
    calls[i].get();
    ASSERT_EQ(counts[i], i + 1);
  }
}

TEST_P(EndToEnd, DroppingABatchOfFuturesRunsNoneThatHadNotStarted) {
  for (const bool from_the_front : {true, false}) {
    const Lease lease = lease_of("helpful", {.cores = 2, .hot_timeout = 0ms});
    const Gate gate;
    std::vector<Future> batch(100);
    for (std::size_t i = 0; i < batch.size(); ++i) {
      const auto worker = i % 3 == 0 ? std::optional<unsigned>(i % 2) : std::nullopt;
      batch[i] = lease.function("gated").async(gate.input(), {}, {.worker = worker});
    }
    ASSERT_TRUE(gate.reached(2));
    if (!from_the_front) std::ranges::reverse(batch);
    for (Future& call : batch) call = {};
    gate.open();
    for (const unsigned worker : {0U, 1U}) EXPECT_TRUE(echoes(lease, {.worker = worker}));
    EXPECT_EQ(gate.arrivals(), 2);
  }
}

TEST_P(EndToEnd, DroppingABatchDoesNotRunItThoughAnotherThreadHasACallBehindIt) {
  const Lease lease = lease_of("helpful");
  const std::array<Number, 1> microseconds{100'000};
  std::vector<Number> out(20);
  std::vector<Future> batch;
  for (Number& room : out) {
    batch.push_back(lease.function("nap").async(microseconds, std::span(&room, 1)));
  }
  Future others;
  std::jthread([&] { others = lease.function("echo").async({}, {}); }).join();
  for (Future& call : batch) call = {};
  EXPECT_EQ(others.get(), 0);
  EXPECT_LT(std::ranges::count(out, microseconds[0]), 8);
}

TEST_P(EndToEnd, ACallWithACallbackIsNotHeldBackWhileAnotherIsDropped) {
  const Lease lease = lease_of("helpful", {.cores = 2});
  const pid_t executor = executor_of(lease);
  const Gate gate;
  std::string room(kib, '\0');
  Future dropped = lease.function("gated").async(gate.input(), room, {.worker = 0});
  ASSERT_TRUE(gate.reached());
  const std::array<Number, 1> microseconds{10'000};
  std::array<Number, 3> out{};
  for (Number& result : out) {
    lease.function("nap")
        .async(microseconds, std::span(&result, 1), {.worker = 1})
        .then([&, last = &result == &out.back()](Future /*call*/) {
          if (last) gate.open();
        });
  }
  dropped = {};
  EXPECT_EQ(executor_of(lease), executor);
}

TEST_P(EndToEnd, AReplyThatWaitsForCompanyLeavesThoughTheNextCallNeverEnds) {
  const Lease lease = lease_of("helpful");
  const Function gated = lease.function("maybe_gated");
  for (int round = 0; round < 5; ++round) {
    warm_up(gated);
    const Gate gate;
    std::string room(kib, '\0');
    std::vector<Future> quick(20);
    for (Future& call : quick) call = gated.async({}, {});
    quick.back().get();  // As many calls may now be batched.
    quick.resize(5);
    for (Future& call : quick) call = gated.async({}, {});
    Future slow = gated.async(gate.input(), room);
    EXPECT_TRUE(gate.reached());
    for (Future& call : quick) EXPECT_TRUE(call.wait_for(hang_timeout));
    gate.open();
    EXPECT_EQ(slow.get(), gate.input().size());
  }
}

}  // namespace
}  // namespace rfaas::test
