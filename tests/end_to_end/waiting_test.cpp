#include <sched.h>
#include <sys/eventfd.h>

#include <csignal>
#include <ctime>
#include <future>
#include <random>
#include <thread>

#include "base/os/descriptor.hpp"
#include "tests/end_to_end/fixture.hpp"

namespace rfaas::test {
namespace {

void spin_for(std::chrono::nanoseconds time) {
  const auto end = std::chrono::steady_clock::now() + time;
  while (std::chrono::steady_clock::now() < end) {
  }
}

/// Whether a time comes in which none of them runs at all. One that polls never has such a time.
bool come_to_rest(const std::vector<pid_t>& processes) {
  const auto switches = [&] {
    std::uint64_t total = 0;
    for (const pid_t process : processes) total += context_switches(process);
    return total;
  };
  return eventually([&] {
    if (!std::ranges::all_of(processes, is_asleep)) return false;
    const std::uint64_t before = switches();
    std::this_thread::sleep_for(1100ms);
    return std::ranges::all_of(processes, is_asleep) && switches() == before;
  });
}

/// Runs `calling` on a thread that gets no core while `meanwhile` runs, and so wakes up late.
void with_a_late_sleeper(const std::function<void()>& calling, const Gate& gate,
                         const std::function<void()>& meanwhile,
                         const std::function<void()>& afterwards) {
  std::jthread([&] {
    cpu_set_t one{};
    CPU_SET(static_cast<unsigned>(::sched_getcpu()), &one);
    ::sched_setaffinity(0, sizeof one, &one);
    auto sleeper = std::async(std::launch::async, [&] {
      const sched_param none{};
      ::sched_setscheduler(0, SCHED_IDLE, &none);
      calling();
    });
    EXPECT_TRUE(gate.reached());
    std::this_thread::sleep_for(10ms);
    meanwhile();
    EXPECT_EQ(sleeper.wait_for(hang_timeout), std::future_status::ready);
    afterwards();
  }).join();
}

TEST_P(EndToEnd, ASleeperIsWokenThoughAnotherThreadTakesItsReply) {
  const Lease lease = lease_of("helpful");
  const Function gated = lease.function("gated");
  lease.function("echo").async({}, {}).then([](Future /*call*/) {});
  const Gate first;
  const Gate second;
  std::string out(kib, '\0');
  with_a_late_sleeper([&] { gated.execute(first.input(), out); }, first,
                      [&] {
                        Future later = gated.async(second.input(), {});
                        first.open();
                        while (second.arrivals() == 0) spin_for(100us);
                        later.then([](Future /*call*/) {});
                      },
                      [&] { second.open(); });
}

TEST_P(EndToEnd, ASleeperIsWokenThoughItsCallMovesAndItsDescriptorIsReused) {
  const Lease lease = lease_of("helpful", {.cores = 2, .process_per_worker = true});
  const pid_t executor = executor_of(lease, 0);
  const Gate gate;
  std::string out(kib, '\0');
  std::vector<base::Descriptor> opened;
  with_a_late_sleeper([&] { lease.function("gated").execute(gate.input(), out, {.retries = 1}); },
                      gate,
                      [&] {
                        ::kill(executor, SIGKILL);
                        while (opened.size() < 200) {
                          opened.emplace_back(::eventfd(0, EFD_CLOEXEC));
                          spin_for(200us);
                        }
                        gate.open();
                      },
                      [&] { EXPECT_TRUE(echoes(lease, {.worker = 1})); });
}

TEST_P(EndToEnd, CallsThatRaceWithAWorkerFallingAsleepAreNeverLost) {
  std::mt19937 random(1);  // NOLINT(cert-msc32-c, cert-msc51-cpp): a fixed seed.
  for (const auto hot_timeout : {0ms, 1ms}) {
    const Lease lease = lease_of("functions", {.hot_timeout = hot_timeout});
    const Function echo = lease.function("echo");
    // The pauses sweep the moment at which the worker gives up spinning.
    const unsigned spread_ns = emulated() ? 300'000 : (hot_timeout == 0ms ? 4'000 : 80'000);
    const bool quick = !emulated() && GetParam() != Transport::Fabric;
    const std::uint64_t calls = hot_timeout == 0ms && quick ? 20'000 : 1000;
    for (std::uint64_t i = 0; i < calls; ++i) {
      spin_for(hot_timeout - 20us * hot_timeout.count() +
               std::chrono::nanoseconds(random() % spread_ns));
      ASSERT_EQ(result_of<std::uint64_t>(echo, std::span(&i, 1), {.timeout = hang_timeout}), i);
    }
  }
}

TEST_P(EndToEnd, RepliesThatRaceWithTheClientFallingAsleepAreNeverLost) {
  const Lease lease = lease_of("helpful");
  const Function nap = lease.function("nap");
  for (std::uint64_t microseconds = 200; microseconds < 800; ++microseconds) {
    std::uint64_t out = 0;
    Future call = nap.async(std::span(&microseconds, 1), std::span(&out, 1));
    ASSERT_TRUE(call.wait_for(hang_timeout));
    ASSERT_EQ(out, microseconds);
  }
}

TEST_P(EndToEnd, ThreadsThatShareAWorkerMixBlockingAndPipelinedCallsOfAnyLength) {
  const Lease lease = lease_of("helpful");
  const Function echo = lease.function("echo");
  const Function nap = lease.function("nap");
  std::vector<std::jthread> threads;
  for (std::uint64_t thread = 0; thread < 3; ++thread) {
    threads.emplace_back([&, thread] {
      for (std::uint64_t i = 0; i < (emulated() ? 100U : 2000U); ++i) {
        const std::uint64_t value = thread << 32 | i;
        const std::uint64_t microseconds = 1 + i % 700;
        std::uint64_t out = 0;
        if (i % 50 == thread) {
          ASSERT_EQ(result_of<std::uint64_t>(nap, std::span(&microseconds, 1)), microseconds);
        } else if (thread == 0) {
          echo.async(std::span(&value, 1), std::span(&out, 1)).get();
          ASSERT_EQ(out, value);
        } else {
          ASSERT_EQ(result_of<std::uint64_t>(echo, std::span(&value, 1)), value);
        }
      }
    });
  }
}

TEST_P(EndToEnd, FarMoreThreadsThanCoresAllGetTheirAnswersAsTheyComeAndGo) {
  const Lease lease = lease_of("helpful", {.cores = 2});
  const Function echo = lease.function("echo");
  std::vector<std::jthread> threads;
  for (std::uint64_t thread = 0; thread < 64; ++thread) {
    threads.emplace_back([&, thread] {
      for (std::uint64_t i = 0; i < (thread + 1) * (emulated() ? 1 : 20); ++i) {
        const std::uint64_t value = thread << 32 | i;
        ASSERT_EQ(result_of<std::uint64_t>(echo, std::span(&value, 1)), value);
      }
    });
  }
}

TEST_P(EndToEnd, AnIdleWarmLeaseAndItsManagerUseNoCpu) {
  const Lease lease = lease_of("helpful", {.cores = 2, .hot_timeout = 5ms});
  EXPECT_TRUE(come_to_rest({executor_of(lease), manager().process().id()}));
  EXPECT_TRUE(echoes(lease));
}

TEST_P(EndToEnd, AWaitingClientSleeps) {
  const Lease lease = lease_of("helpful");
  const Gate gate;
  std::string out(kib, '\0');
  const std::jthread thread(
      [&] { EXPECT_EQ(lease.function("gated").execute(gate.input(), out), gate.input().size()); });
  EXPECT_TRUE(gate.reached());
  const auto cpu_time = [] { return std::chrono::microseconds(std::clock()); };
  EXPECT_TRUE(eventually([&] {
    const auto before = cpu_time();
    std::this_thread::sleep_for(200ms);
    return cpu_time() - before < 2ms;
  }));
  gate.open();
}

TEST_P(EndToEnd, AWorkerThatIsAlwaysHotKeepsPollingWithNoCallToWakeIt) {
  Lease lease = lease_of("helpful", {.hot_timeout = always_hot});
  const pid_t executor = executor_of(lease);
  // Longer than the default timeout. It steps aside for moments if other programs want its core.
  for (int look = 0; look < 30; ++look) {
    std::this_thread::sleep_for(5ms);
    ASSERT_TRUE(eventually([&] { return !is_asleep(executor); }));
  }
  EXPECT_GT(lease.release().hot_polling_time, 0ns);
}

}  // namespace
}  // namespace rfaas::test
