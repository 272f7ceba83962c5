#include <fmt/core.h>
#include <unistd.h>

#include <csignal>
#include <fstream>

#include "base/os/kernel_files.hpp"
#include "tests/executor_manager/harness.hpp"
#include "tests/support/container.hpp"

namespace rfaas::node::test {
namespace {

namespace fs = std::filesystem;
using wire::ExitReason;

/// The library's hogs take 400 MiB. The rest is room for a sanitizer.
constexpr std::uint64_t tight_mib = 300;

/// Leaves a file, and a process in a session of its own that ignores SIGTERM.
const std::string litter = "sh echo >litter; trap '' TERM; (setsid sleep 600 &)";

class Sandboxed : public ManagerTest, public testing::WithParamInterface<std::string> {
 protected:
  void SetUp() override {
    flags = {"--spares", "0", "--sandbox", GetParam()};
    if (GetParam() != "container") return;
    const rfaas::test::Container& container = rfaas::test::Container::shared();
    std::ranges::copy(container.environment, std::back_inserter(environment));
    std::ranges::copy(container.flags, std::back_inserter(flags));
  }

  /// What `command` prints as a library loads, in one string.
  std::string run_inside(const std::string& command) {
    start(flags, "sh " + command + " 2>&1");
    const auto client = connect();
    client->ask(wire::Release{client->lease().share});
    std::string text;
    for (const std::string& line : client->output) text += line + "\n";
    return text;
  }

  /// Leases with `litter`, and returns every process that belongs to the lease.
  std::vector<pid_t> make_litter(Caller& client) {
    share = client.lease().share;
    wait_until([this] { return !descendants("sleep").empty(); });
    EXPECT_FALSE(scratch_is_empty());
    return descendants();
  }

  Words flags;
  wire::Id share{};
};

TEST_P(Sandboxed, GivesACleanEnvironmentAndNoDescriptorButTheStandardOnes) {
  environment.insert(environment.end(), {"PRIVATE=1", "TZ=Etc/UTC"});
  EXPECT_EQ(run_inside(R"(echo "[$PRIVATE$RFAAS_KEY_FILE]" $TZ; [ "$HOME" = "$PWD" ] && echo home;)"
                       "for n in 3 4 5 6 7 8 9; do [ ! -e /proc/self/fd/$n ] || echo $n; done"),
            "[] Etc/UTC\nhome\n");
}

TEST_P(Sandboxed, EndsTheWholeTreeAndRemovesTheScratchFolderWithTheLease) {
  start(flags, litter);
  const auto client = connect();
  const std::vector<pid_t> processes = make_litter(*client);
  EXPECT_GT(client->ask(wire::Release{share}).usage.cpu_time, 0ns);
  EXPECT_EQ(client->next_end().reason, ExitReason::Stopped);
  EXPECT_TRUE(std::ranges::none_of(processes, is_running));
  EXPECT_TRUE(scratch_is_empty());
}

TEST_P(Sandboxed, LeavesNothingBehindWhenTheManagerIsKilled) {
  start(flags, litter);
  const auto client = connect();
  const std::vector<pid_t> processes = make_litter(*client);
  ::kill(descendants("executor").at(0), SIGSTOP);
  ::kill(manager->id(), SIGKILL);
  EXPECT_EQ(exit_status(), 128 + SIGKILL);
  wait_until([&] { return std::ranges::none_of(processes, is_running); });
  EXPECT_TRUE(fs::is_empty(folder / "scratch"));
}

TEST_P(Sandboxed, NamesTheSignalThatEndedALoad) {
  start(flags, "abort");
  const auto client = connect();
  EXPECT_TRUE(is_error(client->attempt(start_order(client->acquire())),
                       ErrorCode::LibraryNotLoadable, "SIGABRT"));
}

void expect_out_of_memory(Caller& client) {
  const auto outcome = client.attempt(start_order(client.acquire(1, tight_mib)));
  if (std::holds_alternative<Error>(outcome)) {
    EXPECT_TRUE(is_error(outcome, ErrorCode::LibraryNotLoadable, "memory limit of 300 MiB"));
    return;
  }
  const wire::ExecutorEnded end = client.next_end();
  EXPECT_EQ(end.reason, ExitReason::OutOfMemory);
  EXPECT_TRUE(contains(end.cause, "memory limit of 300 MiB"));
}

TEST_P(Sandboxed, HoldsAnExecutorsChildToTheLeasesMemory) {
  start(flags, "hog-in-child");
  expect_out_of_memory(*connect());
}

auto parameter_name = [](const auto& test) { return test.param; };
INSTANTIATE_TEST_SUITE_P(Each, Sandboxed, testing::Values("process", "bubblewrap", "container"),
                         parameter_name);

using Isolated = Sandboxed;

TEST_P(Isolated, SeesWhatIsExposedButNotTheKeyHomeFoldersOrTheManager) {
  fs::create_directory(folder / "models");
  std::ofstream(folder / "models/weights") << "42\n";
  flags.insert(flags.end(), {"--expose", folder / "models"});
  EXPECT_EQ(run_inside(fmt::format("cat {0}/models/weights; for path in {0}/key {0}/scratch /home "
                                   "/root /proc/{1}; do [ ! -e $path ] || echo $path; done",
                                   folder.path().string(), ::getpid())),
            "42\n");
}

TEST_P(Isolated, RefusesToStartIfItWouldExposeTheKey) {
  flags.insert(flags.end(), {"--listen", "127.0.0.1:0", "--expose", folder.path()});
  spawn(flags);
  EXPECT_EQ(exit_status(), 1);
  EXPECT_TRUE(contains(manager->errors(), "would see " + keys.file().string()));
}

INSTANTIATE_TEST_SUITE_P(Each, Isolated, testing::Values("bubblewrap", "container"),
                         parameter_name);

using Sandboxes = ManagerTest;

TEST_F(Sandboxes, ThatAreMissingOrBrokenAreAnErrorAtStartUp) {
  std::ofstream(folder / "settings.json") << R"({"executor": {"use_docker": true}})";
  const auto failure = [this](Words flags) {
    flags.insert(flags.end(), {"--listen", "127.0.0.1:0"});
    spawn(flags);
    EXPECT_EQ(exit_status(), 1);
    return manager->errors();
  };
  Words docker{"-c", folder / "settings.json", "--container-engine", "false"};
  EXPECT_TRUE(contains(failure(docker), "needs an image"));
  docker.insert(docker.end(), {"--container-image", "any"});
  EXPECT_TRUE(
      contains(failure(docker), "not available: starting an executor in it ended with exit"));
  environment.push_back("PATH=" + folder.path().string());
  EXPECT_TRUE(contains(failure({"--sandbox", "bubblewrap"}), "no bwrap on the PATH"));
}

/// No kernel here enforces SELinux, so this looks only at what the engine is told.
TEST_F(Sandboxes, TellTheContainerEngineNotToConfineByLabel) {
  const std::string engine =
      folder.write("engine", "#!/bin/sh\necho \"$@\" >>\"$0.words\"\nexit 1\n");
  fs::permissions(engine, fs::perms::owner_all);
  spawn({"--listen", "127.0.0.1:0", "--sandbox", "container", "--container-engine", engine,
         "--container-image", "any"});
  EXPECT_EQ(exit_status(), 1);
  EXPECT_TRUE(
      contains(rfaas::test::read_file(engine + ".words"), " --security-opt=label=disable "));
}

TEST_F(Sandboxes, HoldAnExecutorToItsMemory) {
  start({}, "hog");
  expect_out_of_memory(*connect());
}

TEST_F(Sandboxes, DoNotCountSharedMemoryWhenTheyPoll) {
  start({}, "share");
  const auto client = connect();
  client->lease(1, tight_mib);
  wait_until([end = base::after(300ms)] { return base::Clock::now() > end; });
  EXPECT_TRUE(client->ends.empty());
}

// The guest's kernel backs the child's memory with huge pages.
TEST_F(Sandboxes, LeaveNoFolderBehindAManagerThatIsKilledWhileItStartsSpares) {
  for (int round = 0; round < 30; ++round) {
    spawn({"--listen", "127.0.0.1:0", "--spares", "8"});
    for (const auto deadline = base::after(60s); scratch_is_empty();) {
      ASSERT_LT(base::Clock::now(), deadline);
    }
    ::kill(manager->id(), SIGKILL);
    EXPECT_EQ(exit_status(), 128 + SIGKILL);
    wait_until([&] { return scratch_is_empty(); });
  }
}

TEST_F(Sandboxes, HoldAChildToItsMemoryByPollingInGuest) {
  start({"--spares", "0"}, "hog-in-child");
  expect_out_of_memory(*connect());
}

TEST_F(Sandboxes, UseADelegatedCgroupAndLeaveItAsItWasInGuest) {
  const fs::path cgroup = "/sys/fs/cgroup" / folder.path().filename();
  ASSERT_TRUE(base::write_text("/sys/fs/cgroup/cgroup.subtree_control", "+memory"));
  fs::create_directory(cgroup);
  launcher = {"sh", "-c", R"(echo $$ >"$0/cgroup.procs" && exec "$@")", cgroup};
  for (const std::string sandbox : {"process", "bubblewrap"}) {
    // Polling does not count this memory.
    start({"--sandbox", sandbox}, "share");
    EXPECT_TRUE(contains(manager->errors(), "held by cgroups"));
    expect_out_of_memory(*connect());
    TearDown();
  }
  EXPECT_EQ(::rmdir(cgroup.c_str()), 0);
}

TEST(CpuQuotas, LimitTheCoresThatAManagerLendsUnlessItIsToldOtherwiseInGuest) {
  const rfaas::test::TemporaryFolder folder;
  const fs::path outer = "/sys/fs/cgroup" / folder.path().filename();
  ASSERT_TRUE(base::write_text("/sys/fs/cgroup/cgroup.subtree_control", "+cpu"));
  fs::create_directories(outer / "inner");
  const auto in_cgroup = [&](rfaas::test::Words command) {
    command.insert(command.begin(),
                   {"sh", "-c", R"(echo $$ >"$0/cgroup.procs" && exec "$@")", outer / "inner"});
    return command;
  };
  for (const auto& [quota, flag, cores] : {std::tuple{"100000 100000", "-v", "lends 1 cores"},
                                           {"20000 50000", "-v", "lends 1 cores"},
                                           {"110000 100000", "-v", "lends 2 cores"},
                                           {"900000 100000", "-v", "lends 2 cores"},
                                           {"max 100000", "-v", "lends 2 cores"},
                                           {"100000 100000", "--cores=3", "lends 3 cores"}}) {
    ASSERT_TRUE(base::write_text(outer / "cpu.max", quota));
    rfaas::test::Process manager(in_cgroup(
        {rfaas::test::program("executor_manager"), "--listen=127.0.0.1:0", "--spares=0", flag}));
    manager.wait_for_line("listening on ");
    EXPECT_TRUE(contains(manager.errors(), cores)) << quota;
    manager.signal(SIGTERM);
    manager.wait();
  }
  EXPECT_EQ(rfaas::test::run(in_cgroup({rfaas::test::program("parallel_invocations"), "--cores=2",
                                        "--repetitions=1"}))
                .status,
            0);
  EXPECT_EQ(::rmdir((outer / "inner").c_str()), 0);
  EXPECT_EQ(::rmdir(outer.c_str()), 0);
}

using Tenants = ManagerTest;

TEST_F(Tenants, AreNotAdmittedToANodeWithNoSandbox) {
  start();
  EXPECT_TRUE(is_error(connect_as(issue("alice"))->attempt(wire::DescribeNode{}),
                       ErrorCode::AccessDenied, "admits only its owner"));
}

TEST_F(Tenants, AreHeldToTheirQuotaAcrossConnections) {
  start({"--sandbox", "bubblewrap"});
  const control::Credential key = issue("alice", 3);
  const auto first = connect_as(key);
  const auto second = connect_as(key);
  const wire::Id share = first->lease(2).share;
  EXPECT_TRUE(
      is_error(second->attempt(Caller::acquisition(2)), ErrorCode::NoCapacity, "quota of 3 cores"));
  first->ask(wire::Release{share});
  EXPECT_EQ(second->ask(Caller::acquisition(3)).cores, 3);
}

TEST_F(Tenants, CannotTouchEachOthersSharesExecutorsOrLibraries) {
  start({"--sandbox", "bubblewrap"});
  const auto alice = connect_as(issue("alice"));
  const auto bob = connect_as(issue("bob"));
  const wire::StartExecutor hers = alice->lease();
  const auto is_denied = [&bob](const auto& request) {
    return is_error(bob->attempt(request), ErrorCode::AccessDenied, "someone else");
  };
  EXPECT_TRUE(is_denied(start_order(hers.share)));
  EXPECT_TRUE(is_denied(wire::ListFiles{hers.share}));
  EXPECT_TRUE(is_denied(wire::FileBytes{hers.share}));
  EXPECT_TRUE(is_denied(wire::ShrinkShare{hers.share, hers.executor, 1}));
  EXPECT_TRUE(is_denied(wire::Release{hers.share}));
  EXPECT_TRUE(is_denied(wire::Acquire{.share = hers.share, .granted = true}));
  bob->ask(wire::StopExecutor{hers.executor});
  for (Caller* tenant : {bob.get(), alice.get()}) {
    const wire::Acquire request = Caller::acquisition();
    tenant->ask(request);
    EXPECT_EQ(tenant->lacks_library(request.share), tenant == bob.get());
  }
  EXPECT_TRUE(alice->ends.empty());
}

TEST_F(Tenants, LoseTheirLeasesWhenTheirKeyIsRevoked) {
  start({"--sandbox", "bubblewrap"});
  const control::Credential key = issue("alice");
  const auto alice = connect_as(key);
  alice->lease(4);
  keys.revoke("alice");
  const auto owner = connect();
  wait_until([&] { return alice->closed && owner->free_cores() == 4; });
  EXPECT_TRUE(
      is_error(connect_as(key)->attempt(wire::DescribeNode{}), ErrorCode::AccessDenied, "revoked"));
}

TEST_F(Tenants, AreIssuedListedAndRevokedFromTheCommandLine) {
  const auto command = [this](Words words) {
    words.insert(words.begin(), {rfaas::test::program("rfaas"), "keys"});
    return rfaas::test::run(words, {.environment = environment});
  };
  ASSERT_EQ(command({"issue", "alice", "--cores", "8", "--output", folder / "alice"}).status, 0);
  const control::Credential alice = control::read_key_file(folder / "alice");
  EXPECT_EQ(keys.secret_of(alice.identity), alice.secret);
  EXPECT_TRUE(contains(command({"list", "--json"}).output, R"("alice", "max_cores": 8)"));
  EXPECT_EQ(command({"revoke", "alice"}).status, 0);
  EXPECT_FALSE(keys.secret_of(alice.identity));
  EXPECT_EQ(command({"revoke", "alice"}).status, 1);
  EXPECT_EQ(command({"issue"}).status, 2);
  EXPECT_EQ(command({"token"}).output, keys.http_token() + "\n");
}

}  // namespace
}  // namespace rfaas::node::test
