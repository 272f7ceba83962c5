// Calls and leases where copies are slow, or memory, threads or descriptors are short.

#include <pthread.h>
#include <sys/mman.h>
#include <sys/resource.h>

#include <atomic>
#include <csignal>
#include <future>
#include <thread>

#include "base/os/mapping.hpp"
#include "tests/end_to_end/fixture.hpp"

namespace rfaas::test {
namespace {

/// Memory that stops whichever thread touches it, until `release`.
class StalledMemory {
 public:
  StalledMemory() {
    touched = released = false;
    struct sigaction action{};
    action.sa_handler = [](int /*signal*/) {
      touched = true;
      while (!released) ::usleep(1000);
    };
    ::sigaction(SIGSEGV, &action, &before_);
    ::mprotect(pages_.data(), pages_.size(), PROT_NONE);
  }
  StalledMemory(const StalledMemory&) = delete;
  StalledMemory& operator=(const StalledMemory&) = delete;
  ~StalledMemory() { ::sigaction(SIGSEGV, &before_, nullptr); }

  [[nodiscard]] base::MutableBytes bytes() const { return pages_.bytes(); }
  void release() const {
    ::mprotect(pages_.data(), pages_.size(), PROT_READ | PROT_WRITE);
    released = true;
  }

  static inline std::atomic<bool> touched;
  static inline std::atomic<bool> released;

 private:
  base::Mapping pages_ = base::Mapping::anonymous(mib);
  struct sigaction before_{};
};

/// While it lives, this process can start no thread: none can have so large a stack.
class NoThreads {
 public:
  NoThreads() {
    ::pthread_getattr_default_np(&before_);
    pthread_attr_t impossible;
    ::pthread_attr_init(&impossible);
    ::pthread_attr_setstacksize(&impossible, std::size_t{1} << 60);
    ::pthread_setattr_default_np(&impossible);
    ::pthread_attr_destroy(&impossible);
  }
  NoThreads(const NoThreads&) = delete;
  NoThreads& operator=(const NoThreads&) = delete;
  ~NoThreads() {
    ::pthread_setattr_default_np(&before_);
    ::pthread_attr_destroy(&before_);
  }

 private:
  pthread_attr_t before_{};
};

class SoftDescriptorLimit {
 public:
  explicit SoftDescriptorLimit(rlim_t descriptors) {
    ::getrlimit(RLIMIT_NOFILE, &before_);
    const rlimit lower{descriptors, before_.rlim_max};
    EXPECT_EQ(::setrlimit(RLIMIT_NOFILE, &lower), 0);
  }
  SoftDescriptorLimit(const SoftDescriptorLimit&) = delete;
  SoftDescriptorLimit& operator=(const SoftDescriptorLimit&) = delete;
  ~SoftDescriptorLimit() { ::setrlimit(RLIMIT_NOFILE, &before_); }

 private:
  rlimit before_{};
};

TEST_P(EndToEnd, NoDeadlineRecoveryOrOtherCallerWaitsForACopy) {
  const Lease lease = lease_of("misbehaving", {.cores = 2});
  const Function echo = lease.function("echo");
  for (const bool is_input : {true, false}) {
    const StalledMemory stalled;
    std::vector<std::byte> other(stalled.bytes().size());
    const Gate gate;
    std::array<std::string, 2> rooms{gate.input(), gate.input()};
    std::vector<Future> ahead;
    for (std::string& room : rooms)
      ahead.push_back(lease.function("gated").async(gate.input(), room));
    // No worker is free, so the copy cannot be made here and now.
    Future large =
        is_input ? echo.async(stalled.bytes(), other) : echo.async(other, stalled.bytes());
    gate.open();
    for (Future& call : ahead) call.get();
    EXPECT_TRUE(eventually([&] { return !large.ready() && StalledMemory::touched; }));

    auto others = std::async(std::launch::async, [&] {
      EXPECT_TRUE(echoes(lease, {}, mib));
      EXPECT_TRUE(
          fails_with(lease.function("loops").async({}, {}, {.timeout = 50ms}), ErrorCode::Timeout));
      EXPECT_TRUE(echoes(lease));
    });
    EXPECT_EQ(others.wait_for(hang_timeout), std::future_status::ready);
    stalled.release();
    EXPECT_EQ(large.get(), other.size());
  }
}

TEST_P(EndToEnd, TheBuffersOfACallThatHasEndedDoNotCountAgainstTheLeasesMemory) {
  const Lease lease = lease_of("helpful", {.memory_mib = 200});
  const pid_t executor = executor_of(lease);
  const std::uint64_t before_kib = status_figure(executor, "RssAnon");
  std::string data((emulated() ? 8 : 40) * mib, 'x');
  lease.function("classic_echo").execute(data, data);
  EXPECT_TRUE(echoes(lease));
  EXPECT_LT(status_figure(executor, "RssAnon"), before_kib + data.size() / kib / 2);
}

TEST_P(EndToEnd, WithNoThreadToBeHadALeaseKeepsItsPromisesAndANewOneIsRefused) {
  const Lease lease = lease_of("misbehaving");
  const NoThreads no_threads;
  EXPECT_THROW(std::jthread([] {}), std::system_error);
  EXPECT_TRUE(fails_with([&] { lease.function("loops").execute({}, {}, {.timeout = 50ms}); },
                         ErrorCode::Timeout));
  EXPECT_TRUE(fails_with(lease.function("aborts").async({}, {}), ErrorCode::FunctionCrashed));
  std::string large(mib, 'x');
  EXPECT_TRUE(lease.function("echo").async(large, large).wait_for(hang_timeout));
  EXPECT_TRUE(fails_with([&] { lease.function("echo").async({}, {}).then([](Future /*call*/) {}); },
                         ErrorCode::SystemError, {"thread"}));
  EXPECT_TRUE(fails_with([&] { lease_of("helpful"); }, ErrorCode::SystemError, {"thread"}));
}

TEST_P(EndToEnd, ALeaseMayNeedMoreDescriptorsThanTheSoftLimit) {
  flags = {"--cores", "12"};
  EXPECT_TRUE(echoes(lease_of("helpful")));
  const SoftDescriptorLimit limit(open_descriptors(::getpid()) + 10);
  const Lease lease = lease_of("helpful", {.cores = 12, .hot_timeout = 0ms, .wait = hang_timeout});
  EXPECT_TRUE(echoes(lease, {.worker = 11}));
}

TEST(LargeLeases, TheUsualLimitOnDescriptorsIsEnoughForFiveHundredWorkers) {
  for (const Transport transport : {Transport::Shm, Transport::Tcp}) {
    const SoftDescriptorLimit limit(1024);
    const Lease lease = Client::local({.local_cores = 512, .local_memory_mib = 1 << 20})
                            .lease({.library = library("helpful"),
                                    .cores = 512,
                                    .transport = transport,
                                    .hot_timeout = 0ms});
    for (unsigned worker = 0; worker < 512; ++worker)
      ASSERT_TRUE(echoes(lease, {.worker = worker}));
  }
}

}  // namespace
}  // namespace rfaas::test
