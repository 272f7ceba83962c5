// What registered memory buys on the call path.

#include <sys/wait.h>
#include <unistd.h>

#include "tests/end_to_end/counting.hpp"
#include "tests/end_to_end/fixture.hpp"

namespace rfaas::test {
namespace {

using rdmalib::Access;
using rdmalib::Buffer;

TEST_P(EndToEnd, ASteadyStreamOfCallsAllocatesAndRegistersNothing) {
  if (!sanitized) {
    flags = {"--pass-env", "LD_PRELOAD"};
    environment = {"LD_PRELOAD=" + library("counting")};
  }
  const Lease lease = lease_of("counting");
  const Function echo = lease.function("echo");
  const Function counts = lease.function("counts");
  std::string plain(200 * kib, 'x');
  Buffer<char> pooled(lease.pool(), plain.size(), 64);
  const auto stream = [&] {
    for (const std::span<char> memory : {std::span<char>(plain), std::span<char>(pooled)}) {
      const std::span<char> out = memory.last(100 * kib);
      for (const std::size_t size : {8UL, 4 * kib, 100 * kib}) {
        echo.execute(memory.first(size), out.first(size), {.timeout = hang_timeout});
        echo.execute(strided(memory.data(), 4, size / 4, size / 8),
                     scatter(out.first(size / 2), out.last(size / 2)));
      }
      std::array<Future, 40> pipeline;
      for (std::size_t i = 0; i < pipeline.size(); ++i)
        pipeline[i] = echo.async(memory.first(8), out.subspan(8 * i, 8));
      for (Future& call : pipeline) call.get();
    }
  };
  // Until every call record has been used in every way.
  for (int round = 0; round < 3; ++round) stream();

  const auto worker = result_of<Counts>(counts);
  const std::uint64_t pool_registrations = lease.pool().statistics().registrations;
  const Counts client = counts_of_this_thread();
  for (int round = 0; round < 20; ++round) stream();
  const Counts client_after = counts_of_this_thread();
  EXPECT_EQ(client_after.registrations, client.registrations);
  EXPECT_EQ(lease.pool().statistics().registrations, pool_registrations);
  EXPECT_EQ(result_of<Counts>(counts).registrations, worker.registrations);

  // The counters do count.
  EXPECT_GT(client.allocations, 0);
  EXPECT_GT(pool_registrations, 0);
  EXPECT_EQ(client.registrations > 0, on_a_card());
  EXPECT_EQ(worker.registrations > 0, on_a_card() && !sanitized);  // That takes the preloading.

  // That provider keeps looking for connection events, and rdma_cm allocates for each look.
  if (fabric_provider() == "verbs") return;
  EXPECT_EQ(client_after.allocations, client.allocations);
  EXPECT_EQ(result_of<Counts>(counts).allocations, worker.allocations);
  lease.function("allocate").execute({}, {});
  EXPECT_EQ(result_of<Counts>(counts).allocations, worker.allocations + 1);
}

TEST_P(EndToEnd, ContainersWithTheAllocatorTravelWithoutStaging) {
  const Lease lease = lease_of("helpful");
  const Gate gate;
  const std::string text = gate.input() + '\0' + pattern(100 * kib);
  const RdmaAllocator<char> allocator{client()};
  const std::vector<char, RdmaAllocator<char>> in(text.begin(), text.end(), allocator);
  std::vector<char, RdmaAllocator<char>> out(in.size(), allocator);
  Future call = lease.function("gated").async(in, out);
  EXPECT_EQ(lease.pool().statistics().allocations, 2);

  std::string plain(in.size(), '\0');
  Future staged = lease.function("echo").async(text, plain);
  EXPECT_EQ(lease.pool().statistics().allocations, 4);
  gate.open();
  call.get();
  staged.get();
  EXPECT_TRUE(same_bytes(out, text));
  EXPECT_EQ(lease.pool().statistics().allocations, 2);
}

TEST_P(EndToEnd, OneInputWithHeaderRoomCanBeInFlightToManyWorkers) {
  const Lease lease = lease_of("helpful", {.cores = 3});
  for (const std::size_t size : {2 * kib, 50 * kib}) {
    const std::string sent = pattern(size);
    Buffer<char> in(lease.pool(), size, 64);
    std::ranges::copy(sent, in.begin());
    std::ranges::fill(in.header(), std::byte{0xAB});
    std::vector<std::string> outputs(60, std::string(size, '\0'));
    std::vector<Future> calls;
    for (std::string& out : outputs) {
      calls.push_back(lease.function("echo").async(in, out, {.worker = calls.size() % 3}));
    }
    for (Future& call : calls) call.get();
    for (const std::string& out : outputs) EXPECT_TRUE(same_bytes(out, sent));

    // The call's head is put in the room only where a device gains from one piece.
    const bool used = std::ranges::count(in.header(), std::byte{0xAB}) < 64;
    EXPECT_EQ(used, on_a_card() && size == 2 * kib);
  }
}

TEST_P(EndToEnd, AClassicFunctionThatOverwritesItsInputLeavesTheCallersAlone) {
  const Lease lease = lease_of("helpful");
  for (const std::size_t size : {8UL, 4 * kib, 100 * kib}) {
    Buffer<char> in(lease.pool(), size);
    Buffer<char> out(lease.pool(), size);
    std::ranges::copy(pattern(size), in.begin());
    lease.function("scribble").execute(in, out);
    EXPECT_TRUE(same_bytes(in, pattern(size)));
    EXPECT_TRUE(same_bytes(out, in));
  }
}

TEST_P(EndToEnd, MemoryThatPeersMayNotTouchIsCopiedInstead) {
  const Lease lease = lease_of("helpful");
  const rdmalib::MemoryPool sealed({.access = Access::LocalRead});
  Buffer<char> in(sealed, 100 * kib);
  Buffer<char> out(sealed, in.size());
  std::ranges::copy(pattern(in.size()), in.begin());
  lease.function("echo").execute(in, out);
  EXPECT_TRUE(same_bytes(out, in));
  EXPECT_EQ(sealed.statistics().registrations, 0);
}

TEST_P(EndToEnd, PoolsMayComeAndGoUnderOneLease) {
  const Lease lease = lease_of("helpful");
  for (std::uint64_t round = 0; round < 20; ++round) {
    const rdmalib::MemoryPool pool({.initial_size = 64 * kib});
    Buffer<char> in(pool, 20 * kib);
    Buffer<char> out(pool, in.size());
    std::ranges::copy(pattern(in.size(), round), in.begin());
    lease.function("echo").execute(in, out);
    ASSERT_TRUE(same_bytes(out, in));
  }
}

TEST_P(EndToEnd, AClientThatForksWithBuffersLiveKeepsWorking) {
  std::optional<Lease> lease = lease_of("helpful");
  const Gate gate;
  const std::string text = gate.input() + '\0' + pattern(100 * kib);
  Buffer<char> in(lease->pool(), text.size());
  Buffer<char> out(lease->pool(), text.size());
  std::ranges::copy(text, in.begin());
  Future call = lease->function("gated").async(in, out);
  const Function echo = lease->function("echo");

  const pid_t child = ::fork();
  if (child == 0) {
    const bool refused =
        fails_with([&] { echo.execute({}, {}); }, ErrorCode::InvalidArgument, {"forked"});
    const bool readable = same_bytes(in, text);
    std::ranges::fill(in, '!');
    call = {};
    in = {};
    lease.reset();
    ::_exit(refused && readable ? 0 : 1);
  }
  int status = -1;
  ASSERT_EQ(::waitpid(child, &status, 0), child);
  EXPECT_EQ(status, 0);
  gate.open();
  call.get();
  EXPECT_TRUE(same_bytes(out, text));
  EXPECT_TRUE(echoes(*lease, {}, mib));
}

TEST(SharedMemory, ACheckedFunctionWorksOnPoolMemoryInPlace) {
  const Lease lease =
      Client::local().lease({.library = library("misbehaving"), .transport = Transport::Shm});
  Buffer<char> memory(lease.pool(), 4 * kib);
  std::ranges::fill(memory, '?');
  // Its input is mapped read-only.
  EXPECT_TRUE(fails_with(lease.function("writes_to_its_input").async(memory, {}),
                         ErrorCode::FunctionCrashed, {"SIGSEGV"}));
  EXPECT_EQ(memory[0], '?');
  // Its output changes here while it still runs.
  Future call = lease.function("loops").async({}, memory);
  EXPECT_TRUE(eventually([&] { return *static_cast<volatile char*>(memory.data()) != '?'; }));
  call.cancel();
}

TEST(LargePayloads, FiveGibibytesCanBeSentWithoutAnRdmaDevice) {
  const Client client = Client::local({.local_memory_mib = 12 * kib});
  Buffer<std::uint64_t> in(client.pool(), 5 * kib * mib / 8);
  for (std::size_t at = 0; at < in.size(); at += mib / 8) in[at] = at;
  in[in.size() - 1] = 7;
  std::uint64_t expected = 7;
  for (std::size_t at = 0; at < in.size(); at += mib / 8) expected += at * at;

  for (const Transport transport : {Transport::Shm, Transport::Tcp}) {
    const Lease lease = client.lease(
        {.library = library("helpful"), .memory_mib = 12 * kib, .transport = transport});
    EXPECT_EQ(result_of<std::uint64_t>(lease.function("sample"), in), expected);
    EXPECT_TRUE(fails_with(lease.function("classic_echo").async(in, {}), ErrorCode::InvalidArgument,
                           {"4 GiB"}));
  }
}

}  // namespace
}  // namespace rfaas::test
