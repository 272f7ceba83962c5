#include <gmock/gmock.h>
#include <sys/resource.h>

#include <atomic>
#include <thread>

#include "tests/end_to_end/fixture.hpp"

namespace rfaas::test {
namespace {

TEST_P(EndToEnd, AFunctionThatCrashesIsNamedWithTheCauseAndTheLeaseCarriesOn) {
  const Lease bystander = lease_of("helpful", {.hot_timeout = 0ms});
  const pid_t bystanders_executor = executor_of(bystander);
  const Lease lease = lease_of("misbehaving");
  for (const auto& [name, cause] : {std::pair{"segfault", "SIGSEGV"},
                                    {"segfault", "about to fall"},
                                    {"aborts", "SIGABRT"},
                                    {"exits", "status 3"},
                                    {"exits_at_once", "status 0"},
                                    {"ends_its_thread", "SIGABRT"},
                                    {"overflows_its_stack", "stack overflow"}}) {
    EXPECT_TRUE(
        fails_with(lease.function(name).async({}, {}), ErrorCode::FunctionCrashed, {name, cause}));
    EXPECT_TRUE(echoes(lease));
  }
  EXPECT_EQ(executor_of(bystander), bystanders_executor);
}

TEST_P(EndToEnd, AnOverrunOfTheOutputIsCaughtHoweverLong) {
  const Lease lease = lease_of("misbehaving");
  rdmalib::Buffer<char> memory(lease.pool(), 4 * kib);
  std::ranges::fill(memory, '?');
  for (const std::uint64_t size : {2 * kib + 1, 100 * kib, 1024 * mib}) {
    EXPECT_TRUE(fails_with(
        lease.function("overrun").async(std::span(&size, 1), std::span(memory).first(2 * kib)),
        ErrorCode::FunctionCrashed, {"overrun", "past the end of its output"}));
  }
  EXPECT_TRUE(same_bytes(memory, std::string(memory.size(), '?')));
  EXPECT_TRUE(echoes(lease));
}

TEST_P(EndToEnd, ACrashFailsTheOtherCallsOfItsExecutorAsLost) {
  const Lease lease = lease_of("misbehaving", {.cores = 2});
  const Gate gate;
  Future innocent = lease.function("gated").async(gate.input(), {}, {.worker = 0});
  ASSERT_TRUE(gate.reached());
  EXPECT_TRUE(fails_with(lease.function("aborts").async({}, {}, {.worker = 1}),
                         ErrorCode::FunctionCrashed));
  EXPECT_TRUE(fails_with(std::move(innocent), ErrorCode::ExecutorLost, {"gated", "SIGABRT"}));
  EXPECT_TRUE(echoes(lease, {.worker = 0}));
  EXPECT_EQ(gate.arrivals(), 1);
}

TEST_P(EndToEnd, WithAProcessPerWorkerACrashFailsOneWorkerAlone) {
  const Lease lease = lease_of("misbehaving", {.cores = 2, .process_per_worker = true});
  EXPECT_NE(executor_of(lease, 0), executor_of(lease, 1));
  const Gate gate;
  std::string out(kib, '\0');
  Future innocent = lease.function("gated").async(gate.input(), out, {.worker = 0});
  EXPECT_TRUE(fails_with(lease.function("aborts").async({}, {}, {.worker = 1}),
                         ErrorCode::FunctionCrashed));
  EXPECT_TRUE(echoes(lease, {.worker = 1}));
  gate.open();
  EXPECT_EQ(innocent.get(), gate.input().size());
}

TEST_P(EndToEnd, ACallIsRunAgainOnlyIfItAsksToBe) {
  const Lease lease = lease_of("misbehaving");
  const std::string in = home / "mark" + '\0' + pattern(20 * kib);
  rdmalib::Buffer<char> both(lease.pool(), in.size());
  std::ranges::copy(in, both.begin());
  EXPECT_EQ(lease.function("crashes_once").execute(both, both, {.retries = 1}), in.size());
  EXPECT_TRUE(same_bytes(both, in));
  EXPECT_TRUE(fails_with(lease.function("crashes_once").async(home / "other", {}),
                         ErrorCode::FunctionCrashed));
  EXPECT_TRUE(fails_with(lease.function("aborts").async({}, {}, {.worker = 0, .retries = 3}),
                         ErrorCode::FunctionCrashed));
  EXPECT_TRUE(echoes(lease));
}

TEST_P(EndToEnd, AnEndlessLoopTimesOutAndNeverTouchesItsBufferAgain) {
  const Lease lease = lease_of("misbehaving");
  const pid_t executor = executor_of(lease);
  rdmalib::Buffer<char> out(lease.pool(), 64 * kib);
  // On a busy machine the time may run out before the call starts, which spares the executor.
  std::string message = "before it";
  for (auto limit = 50ms; message.find("before it") != std::string::npos; limit *= 2) {
    ASSERT_LT(limit, hang_timeout);
    try {
      lease.function("loops").execute({}, out, {.timeout = limit});
      FAIL() << "the call returned";
    } catch (const Error& error) {
      ASSERT_EQ(error.code(), ErrorCode::Timeout);
      message = error.what();
    }
  }
  EXPECT_THAT(message, testing::ContainsRegex("loops.*timed out"));
  std::ranges::fill(out, '?');
  EXPECT_TRUE(eventually([&] { return !is_running(executor); }));
  EXPECT_TRUE(echoes(lease));
  EXPECT_TRUE(same_bytes(out, std::string(out.size(), '?')));
}

TEST_P(EndToEnd, ADeadlineIsKeptWithNobodyWaitingAndStopsTheExecutorOnlyIfTheCallHasStarted) {
  const Lease lease = lease_of("misbehaving", {.cores = 2});
  const pid_t executor = executor_of(lease);
  const Gate gate;
  Future first = lease.function("gated").async(gate.input(), {}, {.worker = 0});
  ASSERT_TRUE(gate.reached());
  EXPECT_TRUE(fails_with(lease.function("echo").async({}, {}, {.worker = 0, .timeout = 10ms}),
                         ErrorCode::Timeout, {"before it had started"}));
  EXPECT_TRUE(is_running(executor));
  Future unwatched =
      lease.function("loops").async({}, {}, {.worker = 1, .timeout = short_timeout() / 2});
  EXPECT_TRUE(fails_with(lease.function("echo").async({}, {}, {.timeout = 10ms}),
                         ErrorCode::Timeout, {"before it was sent"}));
  EXPECT_TRUE(eventually([&] { return !is_running(executor); }));
  EXPECT_TRUE(fails_with(std::move(unwatched), ErrorCode::Timeout, {"executor was stopped"}));
  EXPECT_TRUE(
      fails_with(std::move(first), ErrorCode::ExecutorLost, {"timed out or was cancelled"}));
}

TEST_P(EndToEnd, ACallWithNoTimeLeftIsNotSent) {
  const Lease lease = lease_of("misbehaving");
  const pid_t executor = executor_of(lease);
  EXPECT_TRUE(fails_with(lease.function("loops").async({}, {}, {.timeout = 0ns}),
                         ErrorCode::Timeout, {"before it was sent"}));
  EXPECT_EQ(executor_of(lease), executor);
}

TEST_P(EndToEnd, ALogThatBlocksHoldsUpNoDeadline) {
  const auto blocked = std::make_shared<std::atomic<bool>>(true);
  client_options.log = [blocked](LogLevel /*level*/, std::string_view /*line*/) {
    blocked->wait(true);
  };
  const Lease lease = lease_of("misbehaving");
  lease.function("floods_its_output").execute({}, {});
  EXPECT_TRUE(
      fails_with(lease.function("loops").async({}, {}, {.timeout = 50ms}), ErrorCode::Timeout));
  EXPECT_TRUE(echoes(lease));
  *blocked = false;
  blocked->notify_all();
}

TEST_P(EndToEnd, AnExecutorIsReplacedWhileItsLeaseWaitsToGrow) {
  Lease lease = lease_of("misbehaving", {.wait = 2 * hang_timeout});
  Lease holder = lease_of("functions", {.cores = 3, .hot_timeout = 0ms});
  const std::jthread grower([&] { lease.resize(2); });
  for (int crash = 0; crash < 3; ++crash) {
    EXPECT_TRUE(fails_with(lease.function("aborts").async({}, {}), ErrorCode::FunctionCrashed));
  }
  holder.release();
}

TEST_P(EndToEnd, ALeaseRecoversFromAShortageThatKeptItsExecutorFromBeingReplaced) {
  flags = {"--spares", "0"};
  const Lease lease = lease_of("misbehaving");
  rlimit before{};
  ASSERT_EQ(::prlimit(manager().process().id(), RLIMIT_NOFILE, nullptr, &before), 0);
  const rlimit none{3, before.rlim_max};
  ASSERT_EQ(::prlimit(manager().process().id(), RLIMIT_NOFILE, &none, nullptr), 0);
  EXPECT_TRUE(fails_with(lease.function("aborts").async({}, {}), ErrorCode::FunctionCrashed));
  EXPECT_TRUE(
      fails_with(lease.function("echo").async({}, {}), ErrorCode::SystemError, {"open files"}));
  ASSERT_EQ(::prlimit(manager().process().id(), RLIMIT_NOFILE, &before, nullptr), 0);
  EXPECT_TRUE(eventually([&] { return static_cast<bool>(echoes(lease)); }));
}

TEST_P(EndToEnd, ACallCanBeCancelledWhileAnotherThreadWaitsForIt) {
  const Lease lease = lease_of("misbehaving");
  const Gate gate;
  Future call = lease.function("gated").async(gate.input(), {});
  {
    const std::jthread canceller([&] {
      EXPECT_TRUE(gate.reached());
      call.cancel();
    });
    EXPECT_TRUE(fails_with([&] { call.get(); }, ErrorCode::Cancelled, {"gated"}));
  }
  Future done = lease.function("echo").async({}, {});
  done.get();
  done.cancel();
  EXPECT_EQ(done.get(), 0);
}

TEST_P(EndToEnd, DroppingFuturesWithCallsInFlightIsSafe) {
  const Lease lease = lease_of("misbehaving");
  rdmalib::Buffer<char> out(lease.pool(), 64 * kib);
  {
    std::vector<Future> calls(100);
    for (Future& call : calls) call = lease.function("loops").async({}, out);
  }
  std::ranges::fill(out, '?');
  EXPECT_TRUE(echoes(lease, {.retries = 1}));
  EXPECT_TRUE(same_bytes(out, std::string(out.size(), '?')));
}

TEST_P(EndToEnd, RunawayMemoryEndsAtTheLeasesLimit) {
  const Lease lease = lease_of("misbehaving", {.memory_mib = 150});
  EXPECT_TRUE(fails_with(lease.function("eats_memory").async({}, {}), ErrorCode::OutOfMemory,
                         {"eats_memory", "150 MiB"}));
  EXPECT_TRUE(echoes(lease));
}

TEST_P(EndToEnd, AChildThatIgnoresSigtermEndsWithTheLease) {
  Lease lease = lease_of("misbehaving");
  const auto child = result_of<pid_t>(lease.function("leaves_a_child"));
  EXPECT_TRUE(is_running(child));
  lease.release();
  EXPECT_FALSE(is_running(child));
}

TEST_P(EndToEnd, ACrashIsNoticedThoughAChildKeepsTheConnectionOpen) {
  const Lease lease = lease_of("misbehaving");
  const auto child = result_of<pid_t>(lease.function("leaves_a_child"));
  EXPECT_TRUE(fails_with(lease.function("aborts").async({}, {}), ErrorCode::FunctionCrashed));
  EXPECT_FALSE(is_running(child));
}

TEST_P(EndToEnd, AFunctionThatReturnsTwiceIsAnsweredOnce) {
  const Lease lease = lease_of("misbehaving");
  for (std::uint64_t i = 0; i < 5; ++i) {
    EXPECT_EQ(result_of<std::uint64_t>(lease.function("returns_twice"), std::span(&i, 1)), i);
  }
}

TEST_P(EndToEnd, AFloodOfPrintingIsCutShortAndHoldsNothingUp) {
  Lease lease = lease_of("misbehaving");
  EXPECT_EQ(lease.function("floods_its_output").execute({}, {}), 0);
  lease.release();
  const std::size_t logged = log.text(LogLevel::FunctionOutput).size();
  EXPECT_GT(logged, 0);
  EXPECT_LT(logged, 5'000'000);  // Of 10,000,000.
}

TEST_P(EndToEnd, AConstructorThatCrashesOrHangsFailsTheLease) {
  flags = {"--pass-env", "RFAAS_TEST_START"};
  environment = {"RFAAS_TEST_START=" + home.write("order", "crash")};
  EXPECT_TRUE(fails_with([&] { lease_of("bad_start"); }, ErrorCode::LibraryNotLoadable,
                         {"libbad_start.so", "SIGABRT", "the constructor gives up"}));
  home.write("order", "hang");
  EXPECT_TRUE(fails_with([&] { lease_of("bad_start", {.load_timeout = 200ms}); },
                         ErrorCode::LibraryNotLoadable, {"200 ms"}));
  EXPECT_TRUE(manager_serves());
}

TEST_P(EndToEnd, ALibraryThatKeepsCrashingOnLoadIsGivenUpOn) {
  flags = {"--pass-env", "RFAAS_TEST_START"};
  environment = {"RFAAS_TEST_START=" + home / "order"};
  const Lease lease = lease_of("bad_start");
  home.write("order", "crash");
  EXPECT_TRUE(fails_with(lease.function("give_up").async({}, {}), ErrorCode::FunctionCrashed));
  for (const CallOptions& options : {CallOptions{}, CallOptions{.worker = 0}}) {
    EXPECT_TRUE(fails_with(lease.function("fine").async({}, {}, options),
                           ErrorCode::LibraryNotLoadable, {"gave up", "the constructor gives up"}));
  }
}

}  // namespace
}  // namespace rfaas::test
