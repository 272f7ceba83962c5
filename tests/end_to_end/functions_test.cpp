#include <sched.h>

#include <set>

#include "tests/end_to_end/fixture.hpp"

namespace rfaas::test {
namespace {

TEST_P(EndToEnd, TheSampleFunctionsDoWhatTheyPromise) {
  const Lease lease = lease_of("functions");
  const std::string in = "abcdefgh";
  std::string out(8, '?');
  EXPECT_EQ(lease.function("empty").execute(in, out), 8);
  EXPECT_TRUE(out.starts_with("abcd"));
  EXPECT_EQ(lease.function("noop").execute(in, out), 0);
  EXPECT_EQ(result_of<double>(lease.function("square"), std::array{1.5}), 2.25);
  EXPECT_EQ(lease.function_names(),
            (Words{"echo", "empty", "noop", "reverse", "square", "worker_info"}));
}

TEST_P(EndToEnd, EachWorkerKeepsItsOwnStateUntilTheLeaseIsReleased) {
  Lease lease = lease_of("helpful", {.cores = 2});
  const Function count = lease.function("count_calls");
  for (std::uint64_t call = 1; call <= 3; ++call) {
    EXPECT_EQ(result_of<std::uint64_t>(count, {}, {.worker = 0}), call);
  }
  EXPECT_EQ(result_of<std::uint64_t>(count, {}, {.worker = 1}), 1);
  EXPECT_EQ(result_of<std::uint64_t>(lease.function("read_count"), {}, {.worker = 0}), 3);

  const std::string farewell = home / "farewell";
  for (const unsigned worker : {0U, 1U})
    lease.function("set_farewell").execute(farewell, {}, {.worker = worker});
  lease.release();
  EXPECT_EQ(read_file(farewell), "..");
  const Lease next = lease_of("helpful");
  EXPECT_EQ(result_of<std::uint64_t>(next.function("count_calls")), 1);
}

TEST_P(EndToEnd, StateThatCannotBeSetUpFailsOneCallAndIsTriedAgain) {
  const Lease lease = lease_of("helpful");
  const Function function = lease.function("needs_model");
  EXPECT_TRUE(fails_with(function.async({}, {}), ErrorCode::FunctionFailed,
                         {"the model is not there yet"}));
  EXPECT_EQ(function.execute({}, {}), 0);
}

TEST_P(EndToEnd, ACheckedFunctionCanBeWrittenInC) {
  const Lease lease = lease_of("plain_c");
  const Function accumulate = lease.function("accumulate");
  EXPECT_EQ(result_of<std::int64_t>(accumulate, std::array<std::int64_t, 1>{40}), 40);
  EXPECT_EQ(result_of<std::int64_t>(accumulate, std::array<std::int64_t, 1>{2}), 42);
  EXPECT_TRUE(
      fails_with(accumulate.async({}, {}), ErrorCode::FunctionFailed, {"one number, please"}));
}

TEST_P(EndToEnd, AFunctionGetsItsElementsAlignedWhereverTheyLay) {
  const Lease lease = lease_of("helpful");
  rdmalib::Buffer<char> memory(lease.pool(), 64 * kib);
  for (const std::size_t size : {256UL, 4 * kib, 16 * kib}) {
    const std::span<char> in(&memory[1], size);
    const std::span<char> out(&memory[32 * kib + 3], size);
    std::ranges::copy(pattern(size), in.begin());
    EXPECT_EQ(lease.function("misalignment").execute(in, out), size);
    EXPECT_TRUE(same_bytes(out, in));
  }
}

TEST_P(EndToEnd, WhatAFunctionPrintsReachesTheLogAsText) {
  const Lease lease = lease_of("helpful");
  std::string out(8, '?');
  EXPECT_EQ(lease.function("print").execute(std::string_view("{} %s \x1b[2J"), out), 0);
  EXPECT_EQ(out, "????????");
  EXPECT_TRUE(log.gets(LogLevel::FunctionOutput, "node: out {} %s \\x1b[2J"));
  EXPECT_TRUE(log.gets(LogLevel::FunctionOutput, "node: err {} %s \\x1b[2J"));
}

TEST_P(EndToEnd, WorkersAreBoundOnlyWhenAskedAndThenToCoresOfTheirOwn) {
  cpu_set_t allowed;
  ASSERT_EQ(::sched_getaffinity(0, sizeof allowed, &allowed), 0);
  const auto cpu_count = static_cast<unsigned>(CPU_COUNT(&allowed));
  const auto cpus_of = [](const Lease& lease) {
    std::vector<std::int32_t> cpus(CPU_SETSIZE);
    cpus.resize(lease.function("allowed_cpus").execute({}, cpus) / sizeof cpus[0]);
    return cpus;
  };
  EXPECT_EQ(cpus_of(lease_of("helpful")).size(), cpu_count);

  std::vector<Lease> leases;
  std::set<std::int32_t> taken;
  while (leases.size() < std::min(cpu_count, 4U)) {
    const auto cpus = cpus_of(
        leases.emplace_back(lease_of("helpful", {.hot_timeout = 0ms, .pin_threads = true})));
    ASSERT_EQ(cpus.size(), 1);
    EXPECT_TRUE(CPU_ISSET(static_cast<unsigned>(cpus[0]), &allowed));
    EXPECT_TRUE(taken.insert(cpus[0]).second);
  }
}

TEST_P(EndToEnd, UsageCountsCallsAndTheirTime) {
  const auto start = std::chrono::steady_clock::now();
  Lease lease = lease_of("helpful", {.cores = 2});
  for (int call = 0; call < 5; ++call) {
    result_of<std::uint64_t>(lease.function("nap"), std::array<std::uint64_t, 1>{10'000});
  }
  const Usage usage = lease.release();
  const auto elapsed = std::chrono::steady_clock::now() - start;
  EXPECT_EQ(usage.calls, 5);
  EXPECT_GE(usage.function_time, 49ms);
  EXPECT_LE(usage.function_time, elapsed);
  EXPECT_GE(usage.core_time, 2 * usage.function_time);
  EXPECT_LE(usage.core_time, 2 * elapsed);
  EXPECT_GT(usage.cpu_time, 0ns);
  EXPECT_GT(usage.peak_memory_bytes, 100 * kib);
  EXPECT_EQ(lease.release().core_time, usage.core_time);
}

}  // namespace
}  // namespace rfaas::test
