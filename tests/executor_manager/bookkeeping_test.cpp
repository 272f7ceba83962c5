#include <sys/socket.h>
#include <unistd.h>

#include <fstream>
#include <random>
#include <thread>

#include "base/os/kernel_files.hpp"
#include "server/executor_manager/executor_frames.hpp"
#include "server/executor_manager/node.hpp"
#include "tests/executor_manager/harness.hpp"
#include "tests/support/folder.hpp"

namespace rfaas::node::test {
namespace {

using Cpus = std::vector<std::uint32_t>;

TEST(Capacities, FreePlusLeasedAlwaysEqualsTheTotal) {
  Capacity capacity(16, 1000);
  std::mt19937 random(1);
  const auto below = [&random](std::size_t limit) {
    return static_cast<std::uint32_t>(random() % limit);
  };
  std::vector<Allocation> leased;
  std::uint32_t free_cores = 16;
  std::uint64_t free_memory = 1000;
  for (int step = 0; step < 5000; ++step) {
    const std::uint32_t least = 1 + below(5);
    const ShareDemand demand{least + below(4), least, 1 + below(150)};
    const auto fits = std::min<std::uint64_t>(free_cores, free_memory / demand.memory_mib_per_core);
    if (!leased.empty() && below(2) == 0) {
      std::swap(leased[below(leased.size())], leased.back());
      capacity.give_back("a", leased.back());
      free_cores += leased.back().cores;
      free_memory += leased.back().memory_mib();
      leased.pop_back();
    } else if (fits < least) {
      ASSERT_TRUE(throws([&] { capacity.take("a", demand, 0); }, ErrorCode::NoCapacity, "free"));
    } else {
      leased.push_back(capacity.take("a", demand, 0));
      ASSERT_EQ(leased.back().cores, std::min<std::uint64_t>(fits, demand.cores));
      free_cores -= leased.back().cores;
      free_memory -= leased.back().memory_mib();
    }
    ASSERT_EQ(capacity.free_cores(), free_cores);
    ASSERT_EQ(capacity.free_memory_mib(), free_memory);
  }
}

TEST(Capacities, RefuseNonsenseAndSizesThatWouldWrap) {
  Capacity capacity(4, 1000);
  const auto refuses = [&](ShareDemand demand, ErrorCode code) {
    return throws([&] { capacity.take("a", demand, 0); }, code, "cores");
  };
  EXPECT_TRUE(refuses({0}, ErrorCode::InvalidArgument));
  EXPECT_TRUE(refuses({1, 2}, ErrorCode::InvalidArgument));
  EXPECT_TRUE(refuses({2, 2, std::uint64_t{1} << 63}, ErrorCode::NoCapacity));
  EXPECT_EQ(capacity.take("a", {4}, 0).memory_mib_per_core, 250);
}

TEST(Capacities, GiveWholeWorkers) {
  Capacity capacity(7, 1000);
  EXPECT_EQ(capacity.take("a", {9, 3, 1, 3}, 0).cores, 6);
  EXPECT_TRUE(
      throws([&] { capacity.take("a", {1, 1, 1, 0}, 0); }, ErrorCode::InvalidArgument, "divide"));
}

TEST(CpuPools, HandOutEachCpuOnceAndThoseNearTheCardFirst) {
  CpuPool pool(Cpus{2, 3, 8, 9}, base::parse_cpu_list("0,8-15\n"),
               [](std::uint32_t cpu) { return Cpus{cpu}; });
  EXPECT_EQ(pool.take(3), (Cpus{8, 9, 2}));
  EXPECT_EQ(pool.take(2), Cpus{});
  pool.give_back(Cpus{9});
  EXPECT_EQ(pool.take(2), (Cpus{9, 3}));
}

TEST(CpuPools, HandOutWholeCoresBeforeTheirOtherThreads) {
  CpuPool pool(Cpus{0, 1, 2, 3, 5}, Cpus{2, 3},
               [](std::uint32_t cpu) { return Cpus{cpu & ~1U, cpu | 1U}; });
  EXPECT_EQ(pool.take(2), (Cpus{2, 0}));
  EXPECT_EQ(pool.take(2), (Cpus{5, 3}));
  pool.give_back(Cpus{0, 3});
  EXPECT_EQ(pool.take(3), (Cpus{0, 3, 1}));
}

TEST(FileCaches, KeepANewFolderFromAManagerThatRemovesAbandonedOnes) {
  const std::jthread starting_managers([](const std::stop_token& stop) {
    while (!stop.stop_requested()) FileCache::remove_abandoned();
  });
  for (int i = 0; i < 3000; ++i) {
    FileCache cache(10'000, [] {});
    const std::shared_ptr<StoredFile> file = cache.create({"a", {}, 1});
    file->append(wire::Blob(1));
    ASSERT_TRUE(file->is_intact());
  }
}

TEST(FileCaches, DropTheLeastRecentlyUsedFirstAndWhateverHasBeenWrittenTo) {
  FileCache cache(10'000, [] {});
  const auto store = [&](const std::string& tenant, std::size_t size) {
    const std::shared_ptr<StoredFile> file = cache.create({tenant, {}, size});
    file->append(wire::Blob(size));
    cache.insert(file);
    cache.note_library(file->key());
    return file;
  };
  const auto first = store("a", 40);
  const std::filesystem::path second = store("b", 40)->path();
  EXPECT_EQ(std::filesystem::status(second).permissions() & std::filesystem::perms(0222),
            std::filesystem::perms::none);
  cache.insert(cache.find(first->key()));
  const auto third = store("a", 41);
  store("a", 10'001);
  EXPECT_EQ(cache.libraries(), (std::vector{third->key(), first->key()}));
  EXPECT_FALSE(std::filesystem::exists(second));

  std::filesystem::permissions(first->path(), std::filesystem::perms(0644));
  std::ofstream(first->path()) << std::string(40, 'x');
  std::filesystem::permissions(first->path(), std::filesystem::perms(0444));
  EXPECT_EQ(cache.find(first->key()), nullptr);
  EXPECT_EQ(cache.find(third->key()), third);
}

TEST(ActivityMeters, CountAWorkerInALongCallAsBusyAndOthersByTheirTime) {
  const base::Deadline start(1h);
  ActivityMeter meter(start, 2);
  const WorkerCounts in_long_call{1, {}, {}, {wire::Progress::running(1)}};
  EXPECT_EQ(meter.sample({in_long_call, {}, {}}, start + 1s).busy_millicores, 2000);
  const wire::Activity& second = meter.sample({in_long_call, {600, 500ms}, {}}, start + 3s);
  EXPECT_EQ(second.busy_millicores, 2500);
  EXPECT_EQ(second.calls_per_second, 300);
}

Words texts(const std::vector<wire::OutputLine>& lines) {
  Words all;
  for (const wire::OutputLine& line : lines) all.push_back(line.text);
  return all;
}

TEST(Output, IsCutIntoBoundedLinesAndItsRateIsLimited) {
  OutputLog log;
  const base::Deadline now = base::Clock::now();
  log.add(Channel::Stdout, "a", now);
  log.add(Channel::Stderr, "b\n", now);
  log.add(Channel::Stdout, "c\n" + std::string(OutputLog::max_line_size + 1, 'x') + "\n", now);
  EXPECT_EQ(texts(log.take_lines()),
            (Words{"b", "ac", std::string(OutputLog::max_line_size, 'x'), "x"}));

  log.add(Channel::Stdout, std::string(1500, '\n'), now + 1s);
  EXPECT_EQ(log.take_lines().size(), OutputLog::lines_per_second);
  log.add(Channel::Stderr, "last words", now + 1s);
  log.finish();
  EXPECT_TRUE(contains(log.take_lines().at(0).text, "501 lines dropped"));
  EXPECT_EQ(log.last_errors(), "b\nlast words");
}

TEST(ExecutorFrames, AreTakenOnlyWhenWhole) {
  const wire::Blob frame = executor_frame(wire::Loaded::type, wire::Blob(5));
  wire::Blob arrived;
  for (const std::byte byte : frame) {
    EXPECT_FALSE(take_executor_frame(arrived));
    arrived.push_back(byte);
  }
  EXPECT_EQ(take_executor_frame(arrived).value().body, wire::Blob(5));
  EXPECT_TRUE(arrived.empty());
}

class Reservations : public testing::Test {
 protected:
  Reservations() {
    node.observe({.on_share_ended = [this](const ShareInfo& share) { ended.push_back(share); }});
  }

  wire::Id reserve(std::chrono::milliseconds expiry, const std::string& tenant = "owner") {
    return node.reserve({control::random_id(), {}, tenant, {2}, expiry}).share;
  }
  void claim(const wire::Id& share) { node.acquire({.share = share, .granted = true}, client); }

  control::EventLoop loop;
  std::unique_ptr<Sandbox> sandbox =
      make_sandbox({.executor = rfaas::test::built_file("libexec/rfaas/executor")});
  Node node{loop, {.name = "n", .cores = 4, .memory_mib = 4096}, *sandbox, nullptr};
  std::pair<base::Descriptor, base::Descriptor> ends = base::socket_pair(SOCK_STREAM);
  std::shared_ptr<ClientConnection> client = std::make_shared<ClientConnection>(
      loop, control::Peer::to_parent(loop, std::move(ends.first), {}));
  std::vector<ShareInfo> ended;
};

TEST_F(Reservations, ExpireUnlessTheyAreClaimed) {
  const wire::Id claimed = reserve(1ms);
  const wire::Id forgotten = reserve(2ms);
  EXPECT_TRUE(throws([this] { reserve(1h); }, ErrorCode::NoCapacity, "0 free of 4"));
  claim(claimed);
  node.cancel(claimed);
  run_until(loop, [this] { return !ended.empty(); });
  EXPECT_EQ(ended[0].share, forgotten);
  EXPECT_EQ(node.info().free_cores, 2);
  EXPECT_TRUE(throws([&] { claim(forgotten); }, ErrorCode::NoCapacity, "expired"));
  EXPECT_TRUE(throws([&] { claim(claimed); }, ErrorCode::AccessDenied, "someone else"));
}

TEST_F(Reservations, ShowWhatTheirExecutorsHaveUsedWhileThoseRun) {
  const std::string file = rfaas::test::read_file(rfaas::test::library("scripted_library"));
  const base::Bytes library = std::as_bytes(std::span(file));
  const wire::Id id = reserve(1h);
  Share& share = node.acquire({.share = id, .granted = true}, client);
  share.files().list({id, {library_entry(library)}, wire::Blob(library.begin(), library.end())});
  share.start_executor(start_order(id), 0);
  // The kernel books a running process's time only at its next tick.
  run_until(loop, [this] { return node.shares().at(0).usage.cpu_time > 0ns; });
  run_until(loop, [this] { return node.shares().at(0).usage.peak_memory_bytes > 1 << 20; });
  EXPECT_TRUE(ended.empty());
}

TEST_F(Reservations, AreEndedAndRefusedByADrainUntilItIsCalledOff) {
  reserve(1h);
  node.drain(1h);
  EXPECT_EQ(ended.size(), 1);
  EXPECT_TRUE(throws([this] { reserve(1h); }, ErrorCode::NoCapacity, "draining"));
  node.undrain();
  reserve(1h);
  EXPECT_EQ(node.shares().size(), 1);
}

TEST_F(Reservations, AreRefusedToTenantsWhereThereIsNoSandbox) {
  EXPECT_TRUE(throws([this] { reserve(1h, "alice"); }, ErrorCode::AccessDenied, "only the key's"));
}

}  // namespace
}  // namespace rfaas::node::test
