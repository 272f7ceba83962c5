// The parts of the back end that need no device.

#include <unistd.h>

#include <fstream>
#include <random>

#include "rdmalib/transport/devices.hpp"
#include "rdmalib/transport/rdma_ports.hpp"
#include "tests/verbs/rig.hpp"

namespace rdmalib::verbs::test {
namespace {

/// A send queue on a device that only lists what is posted, and touches no memory.
class Recorder {
 public:
  struct Posted {
    ibv_send_wr request;
    std::vector<ibv_sge> entries;
  };

  explicit Recorder(const QueueSizes& shape) : queue(&pair_, shape) {
    context_.ops.post_send = [](ibv_qp* pair, ibv_send_wr* chain, ibv_send_wr** /*refused*/) {
      for (; chain != nullptr; chain = chain->next) {
        static_cast<Recorder*>(pair->qp_context)
            ->in_flight.push_back({*chain, {chain->sg_list, chain->sg_list + chain->num_sge}});
      }
      return 0;
    };
    pair_.context = &context_;
    pair_.qp_context = this;
  }

  void write(std::uint64_t from, std::uint64_t size, std::uint64_t to) {
    SendOperation& operation = queue.add(IBV_WR_RDMA_WRITE, to, 1);
    operation.append(reinterpret_cast<const std::byte*>(from), size, 1);
    operation.signalled = true;
    ASSERT_EQ(queue.flush(), 0);
  }

  /// Carries out requests up to the first signalled one.
  void complete_one() {
    do {
      ASSERT_FALSE(in_flight.empty()) << "no request is signalled";
      done.push_back(in_flight.front());
      in_flight.erase(in_flight.begin());
    } while ((done.back().request.send_flags & IBV_SEND_SIGNALED) == 0);
    queue.retire(done.back().request.wr_id);
    ASSERT_EQ(queue.flush(), 0);
  }

  SendQueue queue;
  std::vector<Posted> in_flight;
  std::vector<Posted> done;

 private:
  ibv_context context_{};
  ibv_qp pair_{};
};

constexpr QueueSizes narrow{
    .send_depth = 8, .write_entries = 1, .read_entries = 1, .max_transfer = 8 << 20};

TEST(SendQueue, FiveGiBPassInOrderThroughAShortQueue) {
  constexpr std::uint64_t size = (std::uint64_t{5} << 30) + 1;
  constexpr std::uint64_t from = 0x10000;
  constexpr std::uint64_t to = 0x70000;
  Recorder device(narrow);
  device.write(from, size, to);
  while (device.queue.finished() == 0) {
    ASSERT_LE(device.in_flight.size(), narrow.send_depth);
    ASSERT_NO_FATAL_FAILURE(device.complete_one());
  }
  std::uint64_t offset = 0;
  for (const auto& [request, entries] : device.done) {
    ASSERT_EQ(request.wr.rdma.remote_addr, to + offset);
    ASSERT_EQ(entries.at(0).addr, from + offset);
    offset += entries[0].length;
  }
  EXPECT_EQ(offset, size);
  EXPECT_EQ(device.done.size(), 641U);
}

TEST(SendQueue, OperationsWaitOnlyPastTheQueuesDepthAndOnlyAsManyAsThereIsRoomFor) {
  Recorder device(narrow);
  for (std::size_t count = 1; count <= narrow.send_depth + SendQueue::backlog_size; ++count) {
    ASSERT_TRUE(device.queue.has_room_for(1));
    device.write(count, 1, count);
    EXPECT_EQ(device.in_flight.size(), std::min<std::size_t>(count, narrow.send_depth));
    EXPECT_EQ(device.queue.is_clear(), count < narrow.send_depth);
    EXPECT_EQ(device.queue.has_backlog(), count > narrow.send_depth);
  }
  EXPECT_FALSE(device.queue.has_room_for(1));
  device.complete_one();
  EXPECT_TRUE(device.queue.has_room_for(1));
}

/// Writes of random sizes, end to end in both memories, between random completions.
void check_random_writes(std::mt19937& random) {
  QueueSizes shape = narrow;
  shape.send_depth = std::uniform_int_distribution<std::uint32_t>(2, 40)(random);
  shape.max_transfer = 100;
  Recorder device(shape);
  std::vector<std::uint64_t> ends{1};
  std::uint64_t carried = 1;
  while (ends.size() < 500 || !device.queue.is_idle()) {
    if (ends.size() < 500 && device.queue.has_room_for(1) && random() % 3 != 0) {
      const std::uint64_t size = 1 + random() % 700;
      device.write(ends.back(), size, ends.back());
      ends.push_back(ends.back() + size);
    } else if (!device.in_flight.empty()) {
      ASSERT_NO_FATAL_FAILURE(device.complete_one());
    }
    for (const auto& [request, entries] : std::exchange(device.done, {})) {
      ASSERT_EQ(request.wr.rdma.remote_addr, carried);
      carried += entries.at(0).length;
    }
    ASSERT_LE(device.in_flight.size(), shape.send_depth);
    ASSERT_EQ(std::ranges::upper_bound(ends, carried) - ends.begin(), device.queue.finished() + 1);
  }
}

TEST(SendQueue, AnOperationIsFinishedExactlyWhenAllItsBytesHaveBeenCarried) {
  for (unsigned seed = 0; seed < 20; ++seed) {
    std::mt19937 random(seed);
    ASSERT_NO_FATAL_FAILURE(check_random_writes(random)) << "seed " << seed;
  }
}

TEST(PrivateData, AHandshakeSurvivesPaddingAndIsRefusedWhenCutShort) {
  const Handshake sent{.offer = {0x1122334455667788, 0xAABBCCDD, 1 << 30, false, true},
                       .token = token};
  const HandshakeBytes bytes = encode(sent);
  std::vector padded(bytes.begin(), bytes.end());
  padded.resize(196);
  const Handshake heard = decode_handshake(padded).value();
  EXPECT_EQ(heard.token, token);
  EXPECT_EQ(heard.offer.ring_address, sent.offer.ring_address);
  EXPECT_EQ(encode(heard), bytes);
  for (std::size_t size = 0; size < bytes.size(); ++size) {
    EXPECT_FALSE(decode_handshake(base::Bytes(bytes).first(size))) << size;
  }
  EXPECT_EQ(decode_handshake(base::Bytes(encode({.version = 9})).first(6)).value().version, 9);
}

TEST(NoRdma, ListeningFailsWithAdviceAndPrintsNothing) {
  testing::internal::CaptureStderr();
  try {
    rdmalib::listen(TransportKind::Verbs, "127.0.0.1");
    ADD_FAILURE() << "loopback has no RDMA device";
  } catch (const TransportError& error) {
    EXPECT_EQ(error.cause(), Cause::Unavailable);
    EXPECT_NE(std::string(error.what()).find("RDMA device"), std::string::npos) << error.what();
  }
  EXPECT_EQ(testing::internal::GetCapturedStderr(), "");
}

TEST(Devices, InterfacesAreMatchedToRoceInfinibandAndIwarpPorts) {
  namespace fs = std::filesystem;
  const fs::path sysfs = fs::path(testing::TempDir()) / ("sysfs" + std::to_string(::getpid()));
  for (const auto& [file, text] : std::map<std::string, std::string>{
           {"infiniband/roce0/ports/1/state", "4: ACTIVE"},
           {"infiniband/roce0/ports/1/gid_attrs/ndevs/0", "eth0"},
           {"infiniband/roce0/ports/1/gid_attrs/ndevs/5", "eth0.7"},
           {"infiniband/hca0/ports/2/state", "1: DOWN"},
           {"infiniband/hca0/ports/2/gids/0", "fe80:0000:0000:0000:0102:0304:0506:0708"},
           {"net/ib1/address", "00:00:10:87:fe:80:00:00:00:00:00:00:01:02:03:04:05:06:07:08"},
           {"infiniband/warp0/ports/1/state", "4: ACTIVE"},
           {"infiniband/warp0/ports/1/gids/0", "0200:0000:0009:0000:0000:0000:0000:0000"},
           {"net/eth2/address", "02:00:00:00:00:09"},
           {"infiniband/idle0/ports/1/gids/0", "0000:0000:0000:0000:0000:0000:0000:0000"},
           {"net/lo/address", "00:00:00:00:00:00"}}) {
    fs::create_directories((sysfs / "class" / file).parent_path());
    std::ofstream(sysfs / "class" / file) << text << '\n';
  }
  std::string found;
  for (const auto& [interface, port] : rdma_ports(sysfs)) {
    found += interface + " " + port.device + (port.active ? " up, " : " down, ");
  }
  fs::remove_all(sysfs);
  EXPECT_EQ(found, "eth0 roce0 up, eth0.7 roce0 up, eth2 warp0 up, ib1 hca0 down, ");
  EXPECT_TRUE(rdma_ports(sysfs).empty());
}

TEST(Devices, LoopbackIsListedAndLinkLocalAddressesAreNot) {
  const auto addresses = network_addresses();
  const auto loopback = std::ranges::find(addresses, "127.0.0.1", &NetworkAddress::ip_address);
  ASSERT_NE(loopback, addresses.end());
  EXPECT_TRUE(loopback->up);
  for (const NetworkAddress& address : addresses) {
    EXPECT_FALSE(address.ip_address.starts_with("fe80:"));
  }
}

}  // namespace
}  // namespace rdmalib::verbs::test
