#include <fcntl.h>
#include <linux/mempolicy.h>
#include <poll.h>
#include <sched.h>
#include <sys/mman.h>
#include <sys/syscall.h>

#include <fstream>
#include <future>

#include "base/os/process.hpp"
#include "rdmalib/transport/shm/shm_connection.hpp"
#include "tests/transport/conformance.hpp"
#include "tests/transport/raw_socket.hpp"

namespace rdmalib::test {
namespace {

Pair shm_pair() { return Pair(*shm::listen()); }

/// The permissions and the flags of the mapping at `address`. Empty if there is none.
std::string mapping_at(const std::byte* address) {
  std::ifstream maps("/proc/self/smaps");
  std::string permissions;
  for (std::string line; std::getline(maps, line);) {
    if (std::strtoull(line.c_str(), nullptr, 16) == base::address_of(address) &&
        line.find("test-buffer") != std::string::npos) {
      permissions = line.substr(line.find(' ') + 1, 4);
    }
    if (!permissions.empty() && line.starts_with("VmFlags")) return permissions + line;
  }
  return {};
}

/// A peer that has the token and then does as it likes.
struct Rogue {
  Rogue() {
    const auto door = shm::listen();
    socket = raw_socket(door->endpoint());
    base::send_with_descriptors(socket.get(), make_hello(token), local.passed());
    victim = door->accept(token, base::after(hang_timeout));
    std::array<std::byte, 1> verdict{};
    base::receive_with_descriptors(socket.get(), verdict, passed);
    mapping = base::Mapping::shared(passed.at(0).get(), sizeof(shm::Ring), PROT_READ | PROT_WRITE);
  }

  [[nodiscard]] shm::Ring& ring() const { return *reinterpret_cast<shm::Ring*>(mapping.data()); }

  void offer(base::Bytes packet, const std::vector<int>& files) const {
    base::send_with_descriptors(socket.get(), packet, files);
    ring().news += shm::one_offer;
  }

  [[nodiscard]] RegionGrant grant_of(const Buffer& buffer) const {
    return local.domain->registration_of(*buffer.region)->grant();
  }

  [[nodiscard]] std::optional<Cause> harm() const {
    return failure_of([&] { victim->poll(); });
  }

  shm::LocalEnd local;
  base::Descriptor socket;
  std::unique_ptr<Connection> victim;
  std::vector<base::Descriptor> passed;
  base::Mapping mapping;
};

TEST(Shm, SharesOnlyMemoryThatASealedFileHolds) {
  const Pair pair = shm_pair();
  const Buffer buffer(*pair.client, 4096, 1);
  const base::Descriptor unsealed =
      base::own(::memfd_create("unsealed", MFD_CLOEXEC), "create a memfd");
  ASSERT_EQ(::ftruncate(unsealed.get(), 4096), 0);
  EXPECT_EQ(pair.client->domain().register_memory({buffer.bytes}), nullptr);
  EXPECT_EQ(pair.client->domain().register_memory({buffer.bytes, all_access, unsealed.get()}),
            nullptr);
}

TEST(Shm, AViewIsTheOwnersMemoryAndIsWritableOnlyWhenAskedFor) {
  const Pair pair = shm_pair();
  const Buffer buffer(*pair.client, 100, 1);
  const RemoteAddress start = pair.share(*pair.client, buffer);
  const std::byte* input = pair.server->view(start, 100, Access::RemoteRead);
  std::byte* output = pair.server->view(start, 100, Access::RemoteWrite);
  fill({output, 100}, 2);
  EXPECT_TRUE(same(buffer.bytes, pattern(100, 2)));
  EXPECT_TRUE(same({input, 100}, buffer.bytes));
  EXPECT_TRUE(mapping_at(input).starts_with("r--s"));
  EXPECT_NE(mapping_at(input).find(" dc"), std::string::npos) << "a fork would copy it";
  EXPECT_NE(mapping_at(output).find(" dc"), std::string::npos) << "a fork would copy it";
}

TEST(Shm, AViewOfReadOnlyMemoryCannotBeMadeWritable) {
  const Pair pair = shm_pair();
  const Buffer buffer(*pair.client, 100, 1, Access::RemoteRead);
  const RemoteAddress start = pair.share(*pair.client, buffer);
  std::byte* input = pair.server->view(start, 100, Access::RemoteRead);
  EXPECT_NE(::mprotect(input, 100, PROT_READ | PROT_WRITE), 0);
  EXPECT_EQ(failure_of([&] { pair.server->view(start, 100, Access::RemoteWrite); }),
            Cause::AccessDenied);
}

TEST(Shm, AViewOutOfRangeIsDenied) {
  for (const std::size_t size : {std::size_t{100}, ~std::size_t{0}}) {
    const Pair pair = shm_pair();
    const Buffer buffer(*pair.client, 100, 1);
    const RemoteAddress start = pair.share(*pair.client, buffer);
    EXPECT_EQ(failure_of([&] { pair.server->view(start + 1, size, Access::RemoteRead); }),
              Cause::AccessDenied);
  }
}

TEST(Shm, AnIdlePeerUnmapsARegionThatHasEnded) {
  const Pair pair = shm_pair();
  Buffer buffer(*pair.client, 100, 1);
  const std::byte* seen =
      pair.server->view(pair.share(*pair.client, buffer), 100, Access::RemoteRead);
  pair.server->poll();
  EXPECT_NE(mapping_at(seen), "");
  buffer.region.reset();
  pair.server->poll();
  EXPECT_EQ(mapping_at(seen), "");
}

TEST(Shm, ExposingMoreThanTheSocketHoldsNeitherWaitsForABusyPeerNorLosesARegion) {
  const Pair pair = shm_pair();
  const Buffer buffer(*pair.client, 100, 1);
  std::vector<std::unique_ptr<Region>> regions;
  std::vector<RemoteAddress> addresses;
  for (int i = 0; i < 2000; ++i) {
    regions.push_back(pair.client->domain().register_memory(buffer.region->memory()));
    addresses.push_back(pair.client->expose(*regions.back()));
  }
  regions.back().reset();
  addresses.pop_back();
  pair.client->send(head_of(1), {});
  pair.client->send(head_of(2), {});
  [[maybe_unused]] const auto sleeper = std::async(std::launch::async, [&] {
    while (pair.client->poll().empty()) pair.client->sleep(base::never);
  });
  for (const std::uint64_t number : {1U, 2U}) {
    pair.server->sleep(base::after(hang_timeout));
    EXPECT_EQ(number_of(pair.server->poll()), number);
  }
  for (const RemoteAddress start : addresses) {
    EXPECT_TRUE(same({pair.server->view(start, 100, Access::RemoteRead), 100}, buffer.bytes));
  }
  pair.server->send({}, {});
}

/// Runs `action` in a thread on the given CPU, and returns that CPU's NUMA node.
unsigned run_on(unsigned cpu, const std::function<void()>& action) {
  const auto on_one_cpu = [&] {
    cpu_set_t only{};
    CPU_SET(cpu, &only);
    unsigned node = 0;
    if (::sched_setaffinity(0, sizeof only, &only) != 0) base::throw_errno("bind a thread");
    node = base::current_numa_node();
    action();
    return node;
  };
  return std::async(std::launch::async, on_one_cpu).get();
}

TEST(ShmInGuest, SlotsLieOnTheNodeOfTheThreadThatAcceptedAndNotTheSenders) {
  const unsigned last_cpu = std::thread::hardware_concurrency() - 1;
  std::optional<Pair> pair;
  const unsigned home = run_on(last_cpu, [&] { pair.emplace(*shm::listen()); });
  ASSERT_NE(run_on(0, [&] { pair->client->send({}, pattern(max_body_size, 1)); }), home);
  unsigned node = home + 1;
  const unsigned long query = MPOL_F_NODE | MPOL_F_ADDR;
  ASSERT_EQ(::syscall(SYS_get_mempolicy, &node, nullptr, 0UL, &pair->server->poll().back(), query),
            0);
  EXPECT_EQ(node, home);
}

TEST(Shm, APeerThatHasNotArmedIsNotRung) {
  const Pair pair = shm_pair();
  pair.client->send({}, {});
  EXPECT_FALSE(base::wait_for(pair.server->wake_descriptor(), POLLIN, base::Clock::now()));
}

TEST(Shm, AStampWithABadSizeOrFromTheFutureIsAProtocolError) {
  for (const std::uint64_t stamp :
       {shm::make_stamp(1, 0), shm::make_stamp(1, head_size - 1),
        shm::make_stamp(1, max_message_size + 1), shm::make_stamp(1 + ring_slots, head_size)}) {
    const Rogue rogue;
    rogue.ring().slots[0].stamp = stamp;
    EXPECT_EQ(rogue.harm(), Cause::Protocol) << stamp;
  }
}

TEST(Shm, NoiseInARingYieldsNoMessageOutsideItsSlot) {
  for (std::uint64_t seed = 0; seed < 50; ++seed) {
    const Rogue rogue;
    fill(rogue.mapping.bytes(), seed);
    base::Bytes message;
    failure_of([&] {
      rogue.victim->send({}, {});
      rogue.victim->sleep(base::Clock::now());
      message = rogue.victim->poll();
    });
    EXPECT_LE(message.size(), max_message_size) << seed;
  }
}

TEST(Shm, APeerCannotShrinkTheRingOrWriteTheKeyTable) {
  const Rogue rogue;
  EXPECT_NE(::ftruncate(rogue.passed[0].get(), 0), 0);
  EXPECT_NE(::ftruncate(rogue.passed[1].get(), 0), 0);
  EXPECT_THROW(base::Mapping::shared(rogue.passed[1].get(), 1, PROT_WRITE), std::system_error);
}

TEST(Shm, APeerThatAlwaysAsksToBeRungAndNeverListensBlocksNobody) {
  Rogue rogue;
  ASSERT_EQ(::fcntl(rogue.passed[2].get(), F_SETFL, 0), 0);
  const std::uint64_t nearly_full = ~std::uint64_t{1};
  EXPECT_EQ(::write(rogue.passed[2].get(), &nearly_full, sizeof nearly_full), -1);
  for (int i = 0; i < 10000; ++i) {
    ++rogue.ring().armings;
    rogue.victim->send({}, {});
  }
  EXPECT_EQ(rogue.harm(), std::nullopt);
}

TEST(Shm, ABadOfferIsAProtocolError) {
  const base::Descriptor unsealed =
      base::own(::memfd_create("unsealed", MFD_CLOEXEC), "create a memfd");
  ASSERT_EQ(::ftruncate(unsealed.get(), 4096), 0);
  using shm::encode_offer;
  const std::vector<std::function<void(const Rogue&, RegionGrant, int)>> misdeeds{
      [](auto& rogue, RegionGrant grant, int) { rogue.offer(encode_offer(grant), {}); },
      [](auto& rogue, RegionGrant grant, int file) {
        rogue.offer(encode_offer(grant), {file, file});
      },
      [&](auto& rogue, RegionGrant grant, int) {
        rogue.offer(encode_offer(grant), {unsealed.get()});
      },
      [](auto& rogue, RegionGrant, int file) { rogue.offer(pattern(31, 1), {file}); },
      [](auto& rogue, RegionGrant, int file) { rogue.offer(pattern(500, 1), {file}); },
      [](auto& rogue, RegionGrant grant, int file) {
        ++grant.size;
        rogue.offer(encode_offer(grant), {file});
      },
      [](auto& rogue, RegionGrant grant, int file) {
        grant.start.key |= shm::max_regions;
        rogue.offer(encode_offer(grant), {file});
      },
      [](auto& rogue, RegionGrant grant, int file) {
        for (int i = 0; i < 2; ++i) rogue.offer(encode_offer(grant), {file});
      }};
  for (std::size_t i = 0; i < misdeeds.size(); ++i) {
    const Rogue rogue;
    const Buffer buffer(*rogue.victim, 4096, 1);
    misdeeds[i](rogue, rogue.grant_of(buffer), buffer.file.get());
    EXPECT_EQ(rogue.harm(), Cause::Protocol) << "misdeed " << i;
  }
}

TEST(Shm, ACallerWithTheTokenAndTheWrongDescriptorsIsTurnedAway) {
  const auto door = shm::listen();
  const shm::LocalEnd local;
  const auto [ring, table, wake_set] = local.passed();
  const base::Descriptor tiny = base::sealed_memory_file("tiny", 64);
  for (const std::vector<int>& files : std::vector<std::vector<int>>{{},
                                                                     {ring, table},
                                                                     {tiny.get(), table, wake_set},
                                                                     {ring, tiny.get(), wake_set},
                                                                     {ring, table, ring}}) {
    const base::Descriptor caller = raw_socket(door->endpoint());
    base::send_with_descriptors(caller.get(), make_hello(token), files);
    EXPECT_EQ(door->accept(token, base::Clock::now()), nullptr);
    EXPECT_TRUE(base::wait_for(caller.get(), POLLRDHUP, base::after(hang_timeout)));
  }
}

}  // namespace
}  // namespace rdmalib::test
