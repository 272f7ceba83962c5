#include <fcntl.h>
#include <fmt/core.h>
#include <sys/socket.h>

#include <csignal>
#include <fstream>
#include <set>
#include <thread>

#include "base/os/kernel_files.hpp"
#include "server/executor_manager/machine.hpp"
#include "tests/executor_manager/harness.hpp"

namespace rfaas::node::test {
namespace {

namespace fs = std::filesystem;
using rfaas::test::open_descriptors;
using wire::ExitReason;

using Manager = ManagerTest;

TEST_F(Manager, StartsWorkersAndReportsUsageOnceTheyAreGone) {
  start({"--spares", "0"});
  const auto client = connect();
  const wire::Id share = client->acquire(2);
  const wire::ExecutorStarted started = client->ask(start_order(share, 2));
  EXPECT_EQ(started.functions, std::vector{wire::FunctionInfo{"nothing"}});
  ASSERT_EQ(started.workers.size(), 2);
  EXPECT_EQ(started.workers[1].address, "127.0.0.1");
  EXPECT_EQ(client->ask(wire::DescribeNode{}).free_memory_mib, 2048);

  const wire::UsageFigures usage = client->ask(wire::Release{share}).usage;
  EXPECT_EQ(client->ends.at(0).reason, ExitReason::Stopped);
  EXPECT_TRUE(descendants().empty());
  EXPECT_EQ(client->free_cores(), 4);
  EXPECT_GT(usage.core_time, 0ns);
  EXPECT_GT(usage.cpu_time, 0ns);
  EXPECT_GT(usage.peak_memory_bytes, 1 << 20);
  EXPECT_EQ(client->ask(wire::Release{share}).usage.core_time, usage.core_time);
}

TEST_F(Manager, NeverLeasesMoreThanItHasNorRunsMoreThanAShareHolds) {
  start();
  const auto client = connect();
  const wire::Id share = client->lease(3).share;
  wire::Acquire more = Caller::acquisition(2);
  EXPECT_TRUE(is_error(client->attempt(more), ErrorCode::NoCapacity, "1 free of 4"));
  more.min_cores = 1;
  EXPECT_EQ(client->ask(more).cores, 1);
  EXPECT_TRUE(is_error(client->attempt(start_order(share)), ErrorCode::InvalidArgument,
                       "cores for 0 more"));
}

TEST_F(Manager, TakesBackTheCoresOfAShrunkShare) {
  start();
  const auto client = connect();
  const wire::StartExecutor order = start_order(client->acquire(4), 3);
  client->ask(order);
  EXPECT_TRUE(is_error(client->attempt(wire::ShrinkShare{order.share, {}, 2}),
                       ErrorCode::InvalidArgument, "2 workers of 1"));
  client->ask(wire::ShrinkShare{order.share, {}, 1});
  client->ask(wire::ShrinkShare{order.share, order.executor, 2});
  EXPECT_EQ(client->free_cores(), 3);
  client->ask(wire::Release{order.share});
  EXPECT_EQ(client->free_cores(), 4);
}

TEST_F(Manager, AddsThePeaksOfExecutorsOnlyIfTheyRanSideBySide) {
  start({}, "hog");
  const auto client = connect();
  const wire::Id share = client->acquire(2, 2048);
  const wire::StartExecutor first = start_order(share);
  client->ask(first);
  client->ask(start_order(share));
  client->ask(wire::StopExecutor{first.executor});
  client->ask(start_order(share));
  const auto two = client->ask(wire::Release{share}).usage.peak_memory_bytes;
  const auto one = client->ask(wire::Release{client->lease(1, 2048).share}).usage.peak_memory_bytes;
  EXPECT_NEAR(static_cast<double>(two) / static_cast<double>(one), 2, 0.2);
}

TEST_F(Manager, CachesALibraryOnlyOnceItHasArrivedWholeAndBeenUsed) {
  start();
  const auto client = connect();
  const auto lacks_it = [&](const wire::Acquire& request) {
    client->ask(request);
    return client->lacks_library(request.share);
  };
  const wire::Acquire request = Caller::acquisition();
  ASSERT_TRUE(lacks_it(request));
  client->ask(wire::FileBytes{request.share, wire::Blob(client->library.size() - 1)});
  EXPECT_TRUE(is_error(client->attempt(start_order(request.share)), ErrorCode::LibraryNotLoadable,
                       "not arrived"));
  EXPECT_TRUE(is_error(client->attempt(wire::FileBytes{request.share, wire::Blob(2)}),
                       ErrorCode::ProtocolError, "longer"));
  ASSERT_TRUE(lacks_it(Caller::acquisition()));
  client->lease();
  EXPECT_FALSE(lacks_it(Caller::acquisition()));
}

TEST_F(Manager, RefusesAListOfFilesThatReachesOutsideOrPastItsLimitsAndKeepsNoneOfIt) {
  using wire::FileKind;
  start({"--spares", "0"});
  const auto client = connect();
  const wire::Acquire request = Caller::acquisition();
  client->ask(request);
  const auto refuses = [&](const wire::FileEntry& bad, std::string_view words) {
    const wire::ListFiles list{
        request.share, {{"files/good", FileKind::Data, 1}, bad}, wire::Blob(1)};
    return is_error(client->attempt(list), ErrorCode::InvalidArgument, words);
  };
  EXPECT_TRUE(refuses({"files/../../out"}, "has \"..\" in its name"));
  EXPECT_TRUE(refuses({folder / "out"}, "has an absolute name"));
  EXPECT_TRUE(refuses({"files//x"}, "a name that no file can have"));
  EXPECT_TRUE(refuses({std::string("files/a\0b", 9)}, "a name that no file can have"));
  EXPECT_TRUE(refuses({"files/good/inside"}, "in no folder"));
  EXPECT_TRUE(refuses({"elsewhere"}, "in no folder"));
  EXPECT_TRUE(refuses({"files/good", FileKind::Folder}, "the name of another"));
  EXPECT_TRUE(refuses({"files/device", FileKind{3}}, "neither a regular file nor a folder"));
  EXPECT_TRUE(refuses({"files/huge", FileKind::Data, UINT64_MAX}, "at most 4 GiB"));
  EXPECT_TRUE(refuses({"files/" + std::string(2000, 'x')}, "more than 1024 bytes"));
  EXPECT_TRUE(std::filesystem::is_empty(folder / "scratch"));

  Outcome<wire::MissingFiles> outcome;
  for (std::size_t count = 0; count <= wire::max_files;) {
    wire::ListFiles list{request.share};
    while (list.files.size() < wire::files_per_message) {
      list.files.push_back({"files/" + std::to_string(count++), FileKind::Folder});
    }
    outcome = client->attempt(list);
  }
  EXPECT_TRUE(is_error(outcome, ErrorCode::InvalidArgument, "at most 50000 files"));
}

TEST_F(Manager, RemovesTheCacheOfOneThatWasKilledButNotThatOfOneThatLives) {
  const auto caches = [&] {
    return std::distance(std::filesystem::directory_iterator(folder / "scratch"), {});
  };
  start({"--spares", "0"});
  {
    const auto client = connect();
    client->ask(wire::Release{client->lease().share});
  }
  auto first = std::move(manager);
  start({"--spares", "0"});
  EXPECT_EQ(caches(), 1);
  first.reset();
  TearDown();
  start({"--spares", "0"});
  EXPECT_EQ(caches(), 0);
}

TEST_F(Manager, ExplainsALoadThatFailsCrashesHangsOrBabbles) {
  const auto load = [this](const std::string& script, std::chrono::milliseconds timeout = 60s) {
    TearDown();
    start({"--spares", "0"}, script);
    const auto client = connect();
    if (script.empty()) client->library.assign(100, std::byte{'x'});
    wire::StartExecutor order = start_order(client->acquire());
    order.load_timeout = timeout;
    auto outcome = client->attempt(order);
    EXPECT_TRUE(descendants().empty());
    return outcome;
  };
  EXPECT_TRUE(is_error(load(""), ErrorCode::LibraryNotLoadable, "ELF"));
  EXPECT_TRUE(
      is_error(load("abort"), ErrorCode::LibraryNotLoadable, "\nIt last printed:\ngiving up"));
  EXPECT_TRUE(is_error(load("hang", 100ms), ErrorCode::LibraryNotLoadable, "after 100 ms"));
  EXPECT_TRUE(is_error(load("babble"), ErrorCode::LibraryNotLoadable, "too large"));
}

TEST_F(Manager, ReportsAKillFromOutsideAndLetsTheShareGoOn) {
  start({"--spares", "0"}, "sh echo out; echo err >&2");
  const auto client = connect();
  const wire::StartExecutor order = client->lease();
  const pid_t executor = descendants("executor").at(0);
  ::kill(executor, SIGKILL);
  wait_until([executor] { return !is_running(executor); });
  client->ask(wire::StopExecutor{order.executor});
  const wire::ExecutorEnded end = client->next_end();
  EXPECT_EQ(end.reason, ExitReason::Crashed);
  EXPECT_EQ(end.cause, "SIGKILL (Killed)");
  EXPECT_EQ(end.last_output, "err");
  EXPECT_EQ(std::set(client->output.begin(), client->output.end()),
            (std::set<std::string>{"out", "err"}));
  client->ask(start_order(order.share));
}

TEST_F(Manager, KillsASilentExecutorAndLeavesAnIdleOneAlone) {
  start({"--spares", "0"});
  const auto client = connect(1s);
  client->lease();
  const pid_t idle = descendants("executor").at(0);
  const wire::Id silent = client->lease().executor;
  for (const pid_t executor : descendants("executor")) {
    if (executor != idle) ::kill(executor, SIGSTOP);
  }
  const wire::ExecutorEnded end = client->next_end();
  EXPECT_EQ(end.executor, silent);
  EXPECT_EQ(end.reason, ExitReason::Silent);
  EXPECT_EQ(descendants("executor"), std::vector{idle});
}

TEST_F(Manager, TakesEverythingBackFromAClientThatGoesOrFallsSilent) {
  start({"--spares", "0"});
  const auto observer = connect();
  connect()->lease(4);
  wait_until([&] { return observer->free_cores() == 4; });

  control::EventLoop stalled;
  Caller silent(stalled, control::Peer::dial(stalled, "127.0.0.1", port, keys.owner(), 1s, {}));
  silent.lease(4);
  wait_until([&] { return observer->free_cores() == 4; });
  EXPECT_TRUE(descendants().empty());
}

TEST_F(Manager, UsesASpareOnceAndNeverADeadOne) {
  start({"--spares", "1"});
  const auto client = connect();
  const auto spare = [this] {
    wait_until([this] { return descendants("executor").size() == 1; });
    return descendants("executor").at(0);
  };
  const pid_t first = spare();
  const wire::Id share = client->acquire();
  client->ask(wire::StopExecutor{client->lease().executor});
  EXPECT_FALSE(is_running(first));

  // With its keeper stopped, the manager cannot have heard of the death.
  const pid_t second = spare();
  const pid_t keeper = descendants("rfaas-keeper").at(0);
  ::kill(keeper, SIGSTOP);
  ::kill(second, SIGKILL);
  const std::jthread later([keeper] {
    std::this_thread::sleep_for(100ms);
    ::kill(keeper, SIGCONT);
  });
  EXPECT_EQ(client->ask(start_order(share)).workers.size(), 1);
}

TEST_F(Manager, BacksOffFromAnExecutorProgramThatCannotRun) {
  const fs::path executor = folder / "libexec/rfaas/executor";
  fs::create_directories(executor.parent_path());
  std::ofstream(executor) << "#!/bin/sh\necho >>\"$SCRIPT\"; echo broken >&2; exit 3\n";
  fs::permissions(executor, fs::perms::owner_all);
  fs::create_directory(folder / "bin");
  fs::copy(program, folder / "bin");
  program = folder / "bin/executor_manager";

  const base::Deadline begun = base::Clock::now();
  start({"--spares", "1"}, folder / "starts");
  wait_until([this] { return base::read_text(folder / "starts").size() >= 3; });
  EXPECT_GE(base::Clock::now() - begun, 300ms);
  const auto client = connect();
  EXPECT_TRUE(is_error(client->attempt(start_order(client->acquire())),
                       ErrorCode::LibraryNotLoadable, "exit status 3; it last printed:\nbroken"));
}

TEST_F(Manager, LosesOnlyTheExecutorWhoseKeeperIsKilled) {
  start({"--spares", "0"});
  const auto client = connect();
  const wire::Id share = client->lease().share;
  const pid_t executor = descendants("executor").at(0);
  ::kill(descendants("rfaas-keeper").at(0), SIGKILL);
  EXPECT_EQ(client->next_end().reason, ExitReason::Crashed);
  wait_until([executor] { return !is_running(executor); });
  EXPECT_TRUE(scratch_is_empty());
  client->ask(start_order(share));
}

TEST_F(Manager, BindsWorkersOnlyWhenAsked) {
  start({"--spares", "0"});
  const auto client = connect();
  const auto pinned_threads = [this] {
    return std::ranges::count_if(
        fs::directory_iterator(fmt::format("/proc/{}/task", descendants("executor").at(0))),
        [](const fs::path& thread) {
          return base::parse_cpu_list(base::line_after(base::read_text(thread / "status"),
                                                       "Cpus_allowed_list:")) != allowed_cpus();
        });
  };
  const wire::Id unbound = client->lease().share;
  EXPECT_EQ(pinned_threads(), 0);
  client->ask(wire::Release{unbound});

  wire::Acquire request = Caller::acquisition();
  request.pin_threads = true;
  client->ask(request);
  client->send_library(request.share);
  client->ask(start_order(request.share));
  wait_until([&] { return pinned_threads() == (allowed_cpus().size() > 1 ? 1 : 0); });
}

TEST_F(Manager, KeepsNoDescriptorOfPastLeasesAndSleepsWhenIdle) {
  start({"--spares", "0"});
  auto client = connect();
  client->ask(wire::Release{client->lease().share});
  client->free_cores();
  const auto before = open_descriptors(manager->id());
  for (int cycle = 0; cycle < 20; ++cycle) client->ask(wire::Release{client->lease().share});
  client.reset();
  wait_until([&] { return open_descriptors(manager->id()) == before - 1; });

  wait_until([this] { return rfaas::test::is_asleep(manager->id()); });
  const std::uint64_t switches = rfaas::test::context_switches(manager->id());
  std::this_thread::sleep_for(300ms);
  EXPECT_LE(rfaas::test::context_switches(manager->id()) - switches, 1);
}

TEST_F(Manager, DrainsOnSigtermAndExitsWithItsLastShare) {
  start({"--drain-grace", "600"});
  const auto client = connect();
  const wire::Id share = client->lease().share;
  ::kill(manager->id(), SIGTERM);
  wait_until([&] { return client->draining.has_value(); });
  EXPECT_EQ(client->draining->grace, 600s);
  EXPECT_TRUE(is_error(client->attempt(Caller::acquisition()), ErrorCode::NoCapacity, "draining"));
  EXPECT_TRUE(client->ends.empty());
  client->ask(wire::Release{share});
  EXPECT_EQ(exit_status(), 0);
  EXPECT_TRUE(scratch_is_empty());
}

TEST_F(Manager, EvictsWhenTheGraceRunsOutOrASecondSignalComes) {
  for (const std::string grace : {"0.1", "600"}) {
    start({"--drain-grace", grace});
    const auto client = connect();
    client->lease();
    ::kill(manager->id(), SIGTERM);
    wait_until([&] { return client->draining.has_value(); });
    if (grace == "600") ::kill(manager->id(), SIGTERM);
    EXPECT_EQ(client->next_end().reason, ExitReason::Evicted);
    EXPECT_EQ(exit_status(), 0);
  }
}

TEST_F(Manager, ServesItsParentQuietlyUntilTheSocketCloses) {
  environment.push_back("RFAAS_KEY_FILE=" + folder / "unused");
  auto [ours, theirs] = base::socket_pair(SOCK_STREAM);
  ::fcntl(theirs.get(), F_SETFD, 0);
  spawn({"--client-socket", std::to_string(theirs.get())});
  theirs = {};
  auto client =
      std::make_unique<Caller>(loop, control::Peer::to_child(loop, std::move(ours), 60s, {}));
  client->lease();
  ::kill(manager->id(), SIGINT);
  EXPECT_FALSE(client->ask(wire::DescribeNode{}).draining);
  client.reset();
  EXPECT_EQ(exit_status(), 0);
  EXPECT_EQ(manager->output() + manager->errors(), "");
  EXPECT_TRUE(scratch_is_empty());
  EXPECT_FALSE(fs::exists(folder / "unused"));
}

TEST_F(Manager, RefusesWrongUsageWithStatus2) {
  for (const Words& flags : {Words{"--cores", "0"}, Words{"--listen", "nowhere"},
                             Words{"--sandbox", "jail"}, Words{"--client-socket", "99"}}) {
    spawn(flags);
    EXPECT_EQ(exit_status(), 2);
    EXPECT_TRUE(contains(manager->errors(), flags[0]));
  }
}

}  // namespace
}  // namespace rfaas::node::test
