#include <atomic>
#include <future>
#include <set>
#include <thread>

#include "rdmalib/transport/connection.hpp"
#include "tests/end_to_end/fixture.hpp"

namespace rfaas::test {
namespace {

TEST_P(EndToEnd, EachOfVeryManyCallsGetsItsOwnAnswer) {
  Lease lease = lease_of("functions");
  const Function echo = lease.function("echo");
  const std::uint64_t calls = emulated() || GetParam() == Transport::Fabric ? 70'000 : 200'000;
  for (std::uint64_t i = 0; i < calls; ++i) {
    ASSERT_EQ(result_of<std::uint64_t>(echo, std::span(&i, 1)), i);
  }
  EXPECT_EQ(lease.release().calls, calls);
}

TEST_P(EndToEnd, PipelinedCallsFromSeveralThreadsEachGetTheirOwnAnswer) {
  const Lease lease = lease_of("functions", {.cores = 3});
  const Function echo = lease.function("echo");
  const std::size_t calls = emulated() ? 600 : 3000;
  const auto pipeline = [&](unsigned thread) {
    std::vector<std::string> inputs;
    std::vector<std::string> outputs;
    for (std::size_t i = 0; i < calls; ++i) {
      inputs.push_back(pattern(i % 50 == 0 ? 20 * kib : 8 + i % 900, thread * calls + i));
      outputs.emplace_back(inputs.back().size(), '\0');
    }
    std::vector<Future> pending;
    for (std::size_t i = 0; i < calls; ++i) {
      const auto worker = i % 3 == 0 ? std::optional(thread % 3) : std::nullopt;
      pending.push_back(echo.async(inputs[i], outputs[i], {.worker = worker}));
    }
    for (std::size_t n = 0; n < calls; ++n) {
      const std::size_t i = thread % 2 == 0 ? n : calls - 1 - n;
      ASSERT_EQ(pending[i].get(), inputs[i].size());
      ASSERT_TRUE(same_bytes(outputs[i], inputs[i]));
    }
  };
  std::vector<std::jthread> threads;
  for (unsigned thread = 0; thread < 4; ++thread) threads.emplace_back(pipeline, thread);
}

TEST_P(EndToEnd, ACallGoesToTheWorkerThatItNames) {
  const Lease lease = lease_of("helpful", {.cores = 3});
  const Function thread_id = lease.function("thread_id");
  std::set<pid_t> threads;
  for (unsigned worker = 0; worker < 3; ++worker) {
    const auto first = result_of<pid_t>(thread_id, {}, {.worker = worker});
    EXPECT_EQ(result_of<pid_t>(thread_id, {}, {.worker = worker}), first);
    threads.insert(first);
  }
  EXPECT_EQ(threads.size(), 3);
  EXPECT_TRUE(fails_with([&] { thread_id.execute({}, {}, {.worker = 3}); },
                         ErrorCode::InvalidArgument, {"no worker 3"}));
}

TEST_P(EndToEnd, CallsForAnyWorkerDoNotQueueBehindALongOne) {
  const Lease lease = lease_of("helpful", {.cores = 2});
  const Gate gate;
  std::string room(kib, '\0');
  Future slow = lease.function("gated").async(gate.input(), room);
  std::vector<Future> quick(100);
  for (Future& call : quick) call = lease.function("echo").async({}, {});
  for (Future& call : quick) ASSERT_TRUE(call.wait_for(hang_timeout));
  EXPECT_FALSE(slow.ready());
  gate.open();
  EXPECT_EQ(slow.get(), gate.input().size());
}

TEST_P(EndToEnd, ATimedWaitThatRunsOutLeavesTheCallRunning) {
  const Lease lease = lease_of("helpful");
  const Gate gate;
  std::string out(gate.input().size(), '\0');
  Future call =
      lease.function("gated").async(gate.input(), out, {.timeout = std::chrono::seconds::max()});
  EXPECT_FALSE(call.wait_for(0ms));
  EXPECT_FALSE(call.wait_for(20ms));
  gate.open();
  EXPECT_TRUE(call.wait_for(std::chrono::hours::max()));
  EXPECT_EQ(call.get(), out.size());
  EXPECT_EQ(call.get(), out.size());
  EXPECT_EQ(out, gate.input());
}

TEST_P(EndToEnd, QueuedAndLargeCallsRunWhileNobodyWaitsForThem) {
  const Lease lease = lease_of("helpful");
  const Gate gate;
  gate.open();
  const std::string large = gate.input() + '\0' + pattern(4 * mib);
  std::vector<std::string> outputs(3 * rdmalib::ring_slots, gate.input());
  outputs[0] = outputs[1] = std::string(large.size(), '\0');
  std::vector<Future> calls;
  for (std::string& out : outputs) {
    calls.push_back(lease.function("gated").async(calls.size() < 2 ? large : gate.input(), out));
  }
  EXPECT_TRUE(gate.reached(outputs.size()));
  for (Future& call : calls) call.get();
  EXPECT_TRUE(same_bytes(outputs[1], large));
}

TEST_P(EndToEnd, AWorkerStillTakesManyCallsAfterABlockingCallWhoseInputWasStaged) {
  const Lease lease = lease_of("helpful");
  std::array<std::uint64_t, 1> both{5000};
  lease.function("nap").execute(both, both, {.retries = 1});
  const Gate gate;
  std::string room(kib, '\0');
  std::vector<Future> calls(rdmalib::ring_slots / 2);
  for (Future& call : calls) call = lease.function("gated").async(gate.input(), room);
  calls.back().cancel();
  EXPECT_TRUE(fails_with(std::move(calls.back()), ErrorCode::Cancelled, {"before it had started"}));
  gate.open();
}

TEST_P(EndToEnd, CallbacksGetResultsAndFailuresWithNobodyWaiting) {
  const Lease lease = lease_of("misbehaving", {.cores = 2});
  constexpr std::size_t calls = 300;
  std::vector<std::string> outputs(calls, std::string(16, '\0'));
  std::atomic<std::size_t> right{0};
  for (std::size_t i = 0; i < calls; ++i) {
    const bool fails = i % 7 == 0;
    lease.function(fails ? "throws" : "echo")
        .async(pattern(16, i), outputs[i])
        .then([&, i, fails](Future call) {
          if (fails ? fails_with(std::move(call), ErrorCode::FunctionFailed)
                    : testing::AssertionResult(call.get() == 16 && outputs[i] == pattern(16, i))) {
            ++right;
          }
        });
  }
  EXPECT_TRUE(eventually([&] { return right == calls; }));
}

TEST_P(EndToEnd, ACallbackMayMakeCallsThrowOrReleaseTheLease) {
  Lease lease = lease_of("helpful");
  const Function nap = lease.function("nap");
  const std::array<std::uint64_t, 1> long_enough_to_sleep{5000};
  std::promise<std::uint64_t> calls;
  Future early = lease.function("echo").async({}, {});
  early.get();
  early.then([owned = std::make_unique<std::string>("a careless callback")](Future /*call*/) {
    throw std::runtime_error(*owned);
  });
  EXPECT_FALSE(early.valid());
  lease.function("echo").async({}, {}).then([&](Future /*call*/) {
    EXPECT_EQ(result_of<std::uint64_t>(nap, long_enough_to_sleep), 5000);
    calls.set_value(lease.release().calls);
  });
  EXPECT_EQ(calls.get_future().get(), 3);
  EXPECT_TRUE(log.gets(LogLevel::Warning, "a careless callback"));
}

TEST_P(EndToEnd, AMapKeepsAllWorkersBusy) {
  const Lease lease = lease_of("helpful", {.cores = 4});
  const Gate gate;
  std::vector<std::string> inputs;
  for (std::size_t i = 0; i < 50; ++i) inputs.push_back(gate.input() + '\0' + pattern(i * 400, i));
  std::vector<std::string> outputs(inputs.size(), std::string(32 * kib, '\0'));
  const std::jthread opener([&] {
    EXPECT_TRUE(gate.reached(4));
    gate.open();
  });
  const std::vector<std::size_t> sizes = lease.function("gated").map(inputs, outputs);
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    EXPECT_TRUE(same_bytes(outputs[i].substr(0, sizes[i]), inputs[i]));
  }
  EXPECT_EQ(gate.arrivals(), inputs.size());
}

TEST_P(EndToEnd, AMapFeedsAnIdleWorkerWhileAnotherIsStuckWithManyCalls) {
  const Lease lease = lease_of("helpful", {.cores = 2});
  const Function gated = lease.function("maybe_gated");
  const Gate gate;
  std::vector<std::string> inputs(3000);
  inputs[1000] = gate.input();
  std::vector<std::string> outputs(inputs.size(), gate.input());
  // Every hundredth is slow, which narrows the map's window.
  for (std::size_t i = 1050; i < inputs.size(); i += 100) inputs[i] = "/";
  std::size_t ended = 0;
  gated.map_each(inputs, outputs,
                 [&](std::size_t /*place*/, Future call) {
                   call.get();
                   if (++ended == inputs.size() - rdmalib::ring_slots) gate.open();
                 },
                 {.timeout = hang_timeout});
  EXPECT_EQ(ended, inputs.size());
}

TEST_P(EndToEnd, OneCallOfAMapFailsAlone) {
  const Lease lease = lease_of("helpful", {.cores = 2});
  const Function echo = lease.function("echo");
  const pid_t executor = executor_of(lease);
  const std::vector<std::string> inputs(500, "twelve bytes");
  std::vector<std::string> outputs(inputs.size(), std::string(12, '\0'));
  outputs[123].resize(5);

  std::set<std::size_t> succeeded;
  echo.map_each(inputs, outputs, [&](std::size_t place, Future call) {
    if (place == 123) {
      EXPECT_TRUE(fails_with(std::move(call), ErrorCode::OutputTooSmall));
    } else if (call.get() == 12 && outputs[place] == inputs[place]) {
      succeeded.insert(place);
    }
  });
  EXPECT_EQ(succeeded.size(), inputs.size() - 1);

  EXPECT_TRUE(fails_with([&] { echo.map(inputs, outputs); }, ErrorCode::OutputTooSmall));
  EXPECT_EQ(executor_of(lease), executor);
  outputs.pop_back();
  EXPECT_TRUE(
      fails_with([&] { echo.map(inputs, outputs); }, ErrorCode::InvalidArgument, {"500", "499"}));
}

}  // namespace
}  // namespace rfaas::test
