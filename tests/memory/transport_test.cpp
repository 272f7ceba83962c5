#include "rdmalib/transport/transport.hpp"

#include <linux/capability.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <fstream>
#include <future>
#include <optional>
#include <thread>
#include <vector>

#include "base/os/mapping.hpp"
#include "rfaas/allocator.hpp"
#include "tests/memory/support.hpp"

namespace rdmalib::test {
namespace {

using namespace std::chrono_literals;

/// Both ends of a real connection. The owner's memory is under test, and the peer reaches for it.
class OverATransport : public testing::TestWithParam<TransportKind> {
 protected:
  void SetUp() override {
    const char* address =
        GetParam() == TransportKind::Verbs ? std::getenv("RFAAS_TEST_RDMA_ADDRESS") : "127.0.0.1";
    ASSERT_NE(address, nullptr) << "run this through scripts/test or scripts/guest";
    const auto listener = listen(GetParam(), address);
    auto accepted = std::async(std::launch::async, [&] { return listener->accept({}, deadline_); });
    owner = connect(listener->endpoint(), {}, deadline_);
    peer = accepted.get();
    ASSERT_TRUE(peer);
  }

  RemoteAddress expose(const void* start) {
    const Region* region = register_in(owner->domain(), start);
    if (region == nullptr) throw std::logic_error("the transport cannot share it");
    RemoteAddress address = owner->expose(*region);
    address.address += base::address_of(start) - base::address_of(region->memory().bytes.data());
    owner->send(Head{}, {});
    run_until([&] { return !peer->poll().empty(); });
    return address;
  }

  std::vector<std::byte> read_by_peer(RemoteAddress from, std::size_t size) {
    Buffer<std::byte> into(peers_pool_, size);
    const Ticket ticket = peer->read(std::array{piece_of(into)}, from);
    run_until([&] { return peer->completed(ticket); });
    return {into.begin(), into.end()};
  }

  /// Reads the bytes back, so that a refusal has shown by the time it returns.
  void write_by_peer(RemoteAddress to, std::size_t size, std::byte value) {
    Buffer<std::byte> from(peers_pool_, size);
    std::ranges::fill(from, value);
    peer->write(std::array{piece_of(from)}, to, nullptr);
    read_by_peer(to, size);
  }

  void expect_readable(base::Bytes bytes) {
    EXPECT_TRUE(std::ranges::equal(read_by_peer(expose(bytes.data()), bytes.size()), bytes));
  }

  static void expect_denied(const std::function<void()>& access) {
    try {
      access();
      ADD_FAILURE() << "it was allowed";
    } catch (const TransportError& error) {
      EXPECT_EQ(error.cause(), TransportError::Cause::AccessDenied) << error.what();
    }
  }

  std::unique_ptr<Connection> owner;
  std::unique_ptr<Connection> peer;

 private:
  Piece piece_of(Buffer<std::byte>& buffer) {
    return {buffer.data(), buffer.size(), register_in(peer->domain(), buffer.data())};
  }

  void run_until(const std::function<bool()>& done) {
    while (!done()) {
      if (base::Clock::now() > deadline_) throw std::runtime_error("the transfer never ended");
      try {
        owner->completed(Ticket{});
        owner->poll();
      } catch (const TransportError&) {
        // It is the peer's side of a refusal that is checked.
      }
      std::this_thread::yield();
    }
  }

  MemoryPool peers_pool_{{.initial_size = 128 * kib}};
  base::Deadline deadline_ = base::after(120s);
};

using PoolOver = OverATransport;
using PinOver = OverATransport;
using PinningOver = OverATransport;

std::string name_of(const testing::TestParamInfo<TransportKind>& info) {
  if (info.param == TransportKind::Verbs) return "verbs";
  return info.param == TransportKind::Shm ? "shm" : "tcp";
}

INSTANTIATE_TEST_SUITE_P(Each, PoolOver,
                         testing::Values(TransportKind::Shm, TransportKind::Tcp,
                                         TransportKind::Verbs),
                         name_of);
INSTANTIATE_TEST_SUITE_P(Each, PinOver, testing::Values(TransportKind::Tcp, TransportKind::Verbs),
                         name_of);
INSTANTIATE_TEST_SUITE_P(Only, PinningOver, testing::Values(TransportKind::Verbs), name_of);

TEST_P(PoolOver, APeerReachesEveryBlockThroughOneRegistration) {
  const MemoryPool pool({.initial_size = mib});
  std::vector<Buffer<std::byte>> buffers;
  for (int i = 1; i <= 10; ++i) {
    const Buffer<std::byte>& buffer = buffers.emplace_back(pool, 50'000, 40);
    write_by_peer(expose(buffer.data()), buffer.size(), static_cast<std::byte>(i));
    EXPECT_EQ(std::ranges::count(buffer, static_cast<std::byte>(i)), buffer.size());
  }
  EXPECT_EQ(pool.statistics().registrations, 1);
}

TEST_P(PoolOver, AnAllocatorsNarrowerAccessIsEnforced) {
  const rfaas::RdmaInfo info(MemoryPool(), read_only);
  const std::vector<std::byte, rfaas::RdmaAllocator<std::byte>> values(100, std::byte{1}, info);
  expect_readable(values);
  expect_denied([&] { write_by_peer(expose(values.data()), 100, std::byte{2}); });
  EXPECT_EQ(std::ranges::count(values, std::byte{1}), 100);
}

TEST_P(PoolOver, TheKeyOfATrimmedSegmentIsStale) {
  MemoryPool pool;
  const RemoteAddress address = expose(Buffer<char>(pool, 8).data());
  read_by_peer(address, 8);
  pool.trim();
  expect_denied([&] { read_by_peer(address, 8); });
}

TEST_P(PoolOver, ARegistrationSurvivesAChildThatDestroysThePool) {
  Buffer<std::byte> buffer(MemoryPool(), 100);
  const RemoteAddress address = expose(buffer.data());
  ASSERT_TRUE(succeeds_in_child([&] {
    buffer = {};
    return true;
  }));
  write_by_peer(address, 100, std::byte{3});
  EXPECT_EQ(std::ranges::count(buffer, std::byte{3}), 100);
}

TEST_P(PinOver, APeerReadsTheTopOfTheStack) {
  const Pin pin(top_of_stack(100));
  expect_readable(pin.bytes());
}

TEST_P(PinOver, APeerReadsAReadOnlyMappedFile) {
  const base::Descriptor file = base::sealed_memory_file("pinned", 64 * kib);
  ASSERT_EQ(::pwrite(file.get(), "text", 4, 5000), 4);
  const base::Mapping mapping = base::Mapping::anonymous(64 * kib);
  // Private, because some kernels will not pin a mapping that is both shared and read-only.
  ASSERT_EQ(::mmap(mapping.data(), 64 * kib, PROT_READ, MAP_PRIVATE | MAP_FIXED, file.get(), 0),
            mapping.data());
  const Pin pin(base::Bytes(mapping.bytes()));
  expect_readable(pin.bytes());
}

TEST_P(PinOver, APeerWritesThePinnedBytesAndNotTheirNeighbours) {
  std::vector<std::byte> heap(300);
  const Pin pin(base::MutableBytes(heap).subspan(101, 99));
  const RemoteAddress address = expose(pin.bytes().data());
  write_by_peer(address, 99, std::byte{1});
  expect_denied([&] { write_by_peer(address, 100, std::byte{2}); });
  EXPECT_EQ(std::ranges::count(pin.bytes(), std::byte{1}), 99);
  EXPECT_EQ(std::ranges::count(heap, std::byte{0}), 201);
}

std::size_t pinned_bytes() {
  std::ifstream status("/proc/self/status");
  for (std::string line; std::getline(status, line);) {
    if (line.starts_with("VmPin:")) return std::stoul(line.substr(6)) * kib;
  }
  throw std::runtime_error("the kernel does not say what is pinned");
}

TEST_P(PinningOver, APinLocksOnlyThePagesThatItTouches) {
  const base::Mapping pages = base::Mapping::anonymous(4 * mib);
  const std::size_t before = pinned_bytes();
  {
    const Pin pin(pages.bytes().subspan(2 * mib - 1, 2), read_only);
    register_in(owner->domain(), pin.bytes().data());
    EXPECT_EQ(pinned_bytes() - before, 2 * base::page_size());
  }
  EXPECT_EQ(pinned_bytes(), before);
}

/// Root is exempt from the locked-memory limit. This ends that, for the calling thread alone.
void drop_capabilities() {
  __user_cap_header_struct header{.version = _LINUX_CAPABILITY_VERSION_3, .pid = 0};
  std::array<__user_cap_data_struct, 2> none{};
  ASSERT_EQ(::syscall(SYS_capset, &header, none.data()), 0);
}

TEST_P(PinningOver, ADefaultPoolGrowsUnderEightMebibytesOfLockedMemoryAndSurvivesReachingIt) {
  const ScopedLimit limit(RLIMIT_MEMLOCK, 8 * mib);
  std::vector<Buffer<std::byte>> buffers(80);
  std::jthread unprivileged([&] {
    drop_capabilities();
    const MemoryPool pool;
    const auto registered = [&](std::size_t size) {
      Buffer<std::byte> buffer(pool, size);
      register_in(owner->domain(), buffer.data());
      return buffer;
    };
    for (Buffer<std::byte>& buffer : buffers) ASSERT_NO_THROW(buffer = registered(64 * kib));
    EXPECT_TRUE(throws_saying<OutOfMemory>([&] { return registered(16 * mib); },
                                           {"16 MiB", "locked-memory limit is 8 MiB"}));
    // Enough to use up the registered segments, so that the rest must come from a new one.
    for (int i = 0; i < 16; ++i) ASSERT_NO_THROW(buffers.push_back(registered(64 * kib)));
  });
  unprivileged.join();
  expect_readable(buffers.back());
}

}  // namespace
}  // namespace rdmalib::test
