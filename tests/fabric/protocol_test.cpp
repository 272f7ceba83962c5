// What takes the place of a connection: secrets, numbers, offers and the side channel.

#include <gmock/gmock.h>
#include <poll.h>

#include <future>

#include "rdmalib/transport/tcp/tcp.hpp"
#include "tests/fabric/rig.hpp"

namespace rdmalib::test {
namespace {

using fabric::Stamp;
using testing::HasSubstr;

/// An endpoint that sends whatever a test tells it.
struct Sender {
  /// A stamp and `size` bytes that begin with its number. It returns once they have left.
  void send(const Stamp& stamp, std::size_t size, Connection* receiver) {
    std::vector<std::byte> packet(Stamp::size + std::max(size, head_size));
    stamp.write(packet.data());
    base::store<std::uint64_t>(&packet[Stamp::size], stamp.number);
    fabric::Step step;
    step.add(packet.data(), Stamp::size + size, nullptr);
    const Ticket ticket = queue.push(step);
    eventually([&] {
      if (receiver != nullptr) failure_of([&] { receiver->completed({}); });
      queue.flush();
      fi_cq_msg_entry entry{};
      if (fi_cq_read(port.completions(), &entry, 1) == 1) {
        const auto* context = static_cast<const fabric::Context*>(entry.op_context);
        if (context->attachment != fabric::Context::receive) queue.complete(context->index);
      }
      return queue.completed(ticket);
    });
  }

  void set_peer(base::Bytes name) const { place.attachment->peer = port.add_peer(name); }

  fabric::PortAttachment place = open_port({"net", "lo"});
  fabric::Port& port = *place.port;
  fabric::SendQueue queue{port, *place.attachment};
};

/// A real listener's end, and a peer that has shown the token and then follows a script.
class ScriptedPeer : public testing::Test {
 protected:
  ScriptedPeer() {
    const auto door = fabric_listener({"net", "lo"});
    const base::Deadline deadline = base::after(hang_timeout);
    auto accepted = std::async(std::launch::async, [&] { return door->accept(token, deadline); });
    socket = tcp::dial_listener(door->endpoint(), token, deadline, {});
    side.emplace(socket.get());
    side->send_address({peer_.place.attachment->secret, peer_.port.name()});
    side->await(deadline, [&] { return side->peer().address.has_value(); });
    peer_.set_peer(side->peer().address->name);
    secret = side->peer().address->secret;
    peer_.port.replenish(true);
    send({secret}, 0);
    side->send_ready();
    end = accepted.get();
  }

  void send(const Stamp& stamp, std::size_t size = head_size) {
    peer_.send(stamp, size, end.get());
  }

  [[nodiscard]] std::uint64_t next_number() const {
    base::Bytes message;
    eventually([&] { return !(message = end->poll()).empty(); });
    return number_of(message);
  }

  /// What was sent on loopback has arrived, so a few polls take it in.
  [[nodiscard]] bool stays_silent() const {
    for (int i = 0; i < 100; ++i) {
      if (!end->poll().empty()) return false;
    }
    return true;
  }

  base::Descriptor socket;
  std::optional<fabric::SideChannel> side;
  std::uint32_t secret = 0;
  std::unique_ptr<Connection> end;

 private:
  Sender peer_;
};

TEST_F(ScriptedPeer, AStrangersMessagesAreDroppedAndUseUpNoSlot) {
  Sender stranger;
  stranger.set_peer(side->peer().address->name);
  for (std::size_t i = 0; i < 3 * fabric::max_receives; ++i) {
    stranger.send({secret + 1, 0, 0}, head_size, end.get());
  }
  stranger.send({secret + 1, 0, 0}, max_message_size + 1, end.get());
  EXPECT_TRUE(stays_silent());
  send({secret, 0, 0});
  EXPECT_EQ(next_number(), 0U);
}

TEST_F(ScriptedPeer, MessagesThatArriveBackwardsAreTakenInOrder) {
  for (std::uint8_t number = ring_slots - 1; number > 0; --number) send({secret, 0, number});
  EXPECT_TRUE(stays_silent());
  send({secret, 0, 0});
  for (std::uint64_t number = 0; number < ring_slots; ++number) EXPECT_EQ(next_number(), number);
}

TEST_F(ScriptedPeer, AMessageWaitsForTheOfferThatItOvertookWhichWakesTheOneWhoArmed) {
  send({secret, 1, 0});
  EXPECT_TRUE(stays_silent());
  end->arm();
  side->offer({});
  EXPECT_TRUE(base::wait_for(end->wake_descriptor(), POLLIN, base::after(hang_timeout)));
  EXPECT_EQ(next_number(), 0U);
}

TEST_F(ScriptedPeer, AGoodbyeForAMessageThatNeverComesEndsTheConnectionAllTheSame) {
  send({secret, 0, 0});
  side->say_goodbye(2);
  socket = {};
  EXPECT_EQ(next_number(), 0U);
  EXPECT_EQ(await_failure(*end).cause(), Cause::Disconnected);
}

TEST_F(ScriptedPeer, AnEndThatOnlyPollsSeesThePeerDie) {
  socket = {};
  EXPECT_EQ(failure_of([&] { static_cast<void>(next_number()); }), Cause::Disconnected);
}

TEST_F(ScriptedPeer, AMessageBeyondTheCreditBreaksTheProtocol) {
  send({secret, 0, ring_slots});
  EXPECT_THAT(await_failure(*end).what(), HasSubstr("no credit"));
}

TEST_F(ScriptedPeer, AMessageThatComesTwiceBreaksTheProtocol) {
  send({secret, 0, 1});
  send({secret, 0, 1});
  EXPECT_EQ(await_failure(*end).cause(), Cause::Protocol);
}

TEST_F(ScriptedPeer, AMessageShorterThanAHeadBreaksTheProtocol) {
  send({secret, 0, 0}, head_size - 1);
  EXPECT_THAT(await_failure(*end).what(), HasSubstr("impossible size"));
}

std::vector<std::byte> record(std::uint16_t kind, std::size_t size, std::uint32_t first_word = 0) {
  std::vector<std::byte> bytes(4 + std::max<std::size_t>(size, 4));
  base::store(bytes.data(), kind);
  base::store(&bytes[2], static_cast<std::uint16_t>(size));
  base::store(&bytes[4], first_word);
  bytes.resize(4 + size);
  return bytes;
}

TEST(SideChannel, RecordsThatAreMalformedOrOfAnotherVersionBreakTheProtocol) {
  for (const auto& bytes :
       {record(0, 0), record(8, 0), record(1, 12, 2), record(1, 16, 1), record(2, 4),
        record(3, 1025), record(5, 47), record(6, 9), record(7, 0)}) {
    EXPECT_EQ(failure_of([&] { fabric::PeerRecords().take(bytes); }), Cause::Protocol)
        << base::load<std::uint16_t>(bytes.data());
  }
}

TEST(SideChannel, OffersOutlastAFullSocket) {
  const auto [near, far] = base::socket_pair(SOCK_STREAM);
  fabric::SideChannel sender(near.get());
  fabric::SideChannel receiver(far.get());
  std::uint64_t keys = 0;
  while (!sender.output_pending()) sender.offer({{{4096, ++keys}, 64, default_access}, {100, 7}});
  sender.withdraw(1);
  eventually([&] {
    sender.exchange();
    receiver.exchange();
    return receiver.peer().has_heard(sender.records());
  });
  EXPECT_EQ(receiver.peer().translate({4100, keys}, 60, Access::RemoteRead).address, 104U);
  EXPECT_EQ(failure_of([&] {
              static_cast<void>(receiver.peer().translate({4096, 1}, 1, Access::RemoteRead));
            }),
            Cause::AccessDenied);
}

class EachKindOfProvider : public testing::TestWithParam<fabric::Choice> {};

INSTANTIATE_TEST_SUITE_P(, EachKindOfProvider,
                         testing::Values(fabric::Choice{"tcp", "lo"}, fabric::Choice{"net", "lo"},
                                         fabric::Choice{"strict", "like_cxi"},
                                         fabric::Choice{"strict", "least"}));

TEST_P(EachKindOfProvider, AWriteThatIsUnderWayStopsWhenItsTargetCloses) {
  Pair pair(*fabric_listener(GetParam()));
  const Buffer from(*pair.client, 32 << 20, 1);
  const Buffer to(*pair.server, 32 << 20, 2);
  const Ticket ticket = pair.client->write(from.whole(), pair.share(*pair.server, to), nullptr);
  const auto arrived = [&](std::size_t at) {
    return same(to.bytes.subspan(at, 8), from.bytes.subspan(at, 8));
  };
  eventually([&] {
    pair.client->completed(ticket);
    pair.server->poll();
    return arrived(0);
  });
  ASSERT_FALSE(arrived(to.bytes.size() - 8));
  pair.server.reset();
  fill(to.bytes, 2);
  EXPECT_EQ(await_failure(*pair.client).cause(), Cause::Disconnected);
  EXPECT_TRUE(to.unchanged());
}

TEST_P(EachKindOfProvider, TransfersToTheSameBytesTakeEffectInTheirOrder) {
  const Pair pair(*fabric_listener(GetParam()));
  const Buffer first(*pair.client, 100, 1);
  const Buffer second(*pair.client, 100, 2);
  const Buffer third(*pair.client, 100, 3);
  const Buffer between(*pair.client, 100, 4);
  const Buffer remote(*pair.server, 100, 5);
  const RemoteAddress start = pair.share(*pair.server, remote);
  const Head notice = head_of(1);
  pair.client->write(first.whole(), start, nullptr);
  pair.client->write(second.whole(), start, nullptr);
  pair.client->read(between.whole(), start);
  pair.client->write(third.whole(), start, &notice);
  pair.receive(*pair.server);
  EXPECT_TRUE(same(between.bytes, second.bytes));
  EXPECT_TRUE(same(remote.bytes, third.bytes));
}

TEST_P(EachKindOfProvider, AKeyWorksOnlyOnAConnectionThatExposedIt) {
  const auto door = fabric_listener(GetParam());
  const Pair trusted(*door);
  const Pair other(*door);
  const Buffer remote(*trusted.server, 100, 1);
  const Buffer local(*other.client, 100, 2);
  const RemoteAddress start = trusted.share(*trusted.server, remote);
  EXPECT_EQ(other.client_failure([&] { other.client->write(local.whole(), start, nullptr); }),
            Cause::AccessDenied);
  EXPECT_TRUE(remote.unchanged());
}

TEST_P(EachKindOfProvider, AnIdleEndSleepsIfTheProviderCanWakeItAndOtherwiseBacksOff) {
  const Pair pair(*fabric_listener(GetParam()));
  int wake_ups = 0;
  for (const base::Deadline end = base::after(200ms); base::Clock::now() < end;) {
    pair.server->arm();
    ASSERT_TRUE(pair.server->poll().empty());
    wake_ups += base::wait_for(pair.server->wake_descriptor(), POLLIN, end) ? 1 : 0;
  }
  // A busy machine only makes them fewer.
  EXPECT_LE(wake_ups, GetParam().provider == "tcp" ? 3 : 250);
}

}  // namespace
}  // namespace rdmalib::test
