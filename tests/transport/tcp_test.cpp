#include <poll.h>
#include <sys/mman.h>

#include <random>

#include "rdmalib/transport/tcp/inbox.hpp"
#include "tests/transport/conformance.hpp"
#include "tests/transport/raw_socket.hpp"

namespace rdmalib::test {
namespace {

using tcp::Frame;
using tcp::FrameKind;

/// More than the kernel's buffers hold.
constexpr std::size_t large = 48 << 20;

Pair tcp_pair() { return Pair(*tcp::listen("127.0.0.1")); }

/// An Inbox with no socket, and one region exposed to it.
struct Receiver {
  explicit Receiver(base::MutableBytes bytes)
      : region(domain->register_memory({bytes, all_access})) {
    inbox.expose(domain->registration_of(*region));
  }

  [[nodiscard]] RemoteAddress start() const {
    return domain->registration_of(*region)->grant().start;
  }

  /// Delivers the stream as a socket would that yields at most `step` bytes at a time.
  void feed(base::Bytes stream, std::size_t step = 1000) {
    while (!stream.empty()) inbox.received(deliver(stream, step));
  }

  std::size_t deliver(base::Bytes& stream, std::size_t step) {
    const tcp::Inbox::Room room = inbox.room();
    std::size_t total = 0;
    for (const base::MutableBytes into : {room.direct, room.staging}) {
      const std::size_t size = std::min({into.size(), stream.size(), step - total});
      base::copy_bytes(into.data(), stream.data(), size);
      stream = stream.subspan(size);
      total += size;
    }
    return total;
  }

  std::shared_ptr<KeyedDomain> domain = std::make_shared<KeyedDomain>();
  std::unique_ptr<Region> region;
  tcp::Outbox outbox;
  tcp::Inbox inbox{outbox};
};

void append(std::vector<std::byte>& stream, const Frame& frame, base::Bytes payload = {}) {
  std::ranges::copy(tcp::encode(frame), std::back_inserter(stream));
  std::ranges::copy(payload, std::back_inserter(stream));
}

std::vector<std::byte> sample_stream(RemoteAddress start) {
  std::vector<std::byte> stream;
  append(stream, {FrameKind::Write, 100, start + 8}, pattern(100, 1));
  append(stream, {FrameKind::Message, 50}, pattern(50, 2));
  append(stream, {FrameKind::FetchAdd, 8, start, 5});
  append(stream, {FrameKind::Read, 20, start});
  append(stream, {FrameKind::Message, head_size}, head_of(3));
  return stream;
}

TEST(TcpFrames, MeanTheSameHoweverTheStreamIsCut) {
  for (std::size_t step = 1; step < 450; ++step) {
    std::vector<std::byte> memory(128);
    Receiver receiver(memory);
    receiver.feed(sample_stream(receiver.start()), step);
    ASSERT_EQ(receiver.inbox.messages(), 2U) << step;
    EXPECT_TRUE(same(receiver.inbox.take_message(), pattern(50, 2)));
    EXPECT_TRUE(same(receiver.inbox.take_message(), head_of(3)));
    EXPECT_TRUE(same(base::Bytes(memory).subspan(8, 100), pattern(100, 1)));
    EXPECT_EQ(number_of(memory), 5U);
    EXPECT_EQ(receiver.outbox.bytes_added(), 2 * tcp::frame_size + 8 + 20);
  }
}

TEST(TcpFrames, ThatAreDamagedTouchNothingOutsideTheRegion) {
  std::mt19937 random(1);
  for (int round = 0; round < 3000; ++round) {
    auto memory = pattern(3 * 128, 9);
    Receiver receiver(base::MutableBytes(memory).subspan(128, 128));
    auto stream = sample_stream(receiver.start());
    for (int i = 0; i <= round % 4; ++i) {
      stream[random() % stream.size()] = static_cast<std::byte>(random());
    }
    failure_of([&] { receiver.feed(stream, 1 + random() % 500); });
    auto expected = pattern(3 * 128, 9);
    std::copy_n(&memory[128], 128, &expected[128]);
    ASSERT_TRUE(same(memory, expected)) << round;
  }
}

TEST(TcpFrames, ThatNoCorrectPeerSendsAreProtocolErrors) {
  for (const Frame& frame :
       {Frame{FrameKind{}, 40}, Frame{FrameKind{8}, 40}, Frame{FrameKind::Message, head_size - 1},
        Frame{FrameKind::Message, max_message_size + 1}, Frame{FrameKind::Write, 0},
        Frame{FrameKind::FetchAdd, 4}, Frame{FrameKind::Reply, 8}}) {
    Receiver receiver({});
    EXPECT_EQ(failure_of([&] { receiver.feed(tcp::encode(frame)); }), Cause::Protocol);
  }
}

TEST(TcpFrames, AReplyLongerThanItsReadIsAProtocolError) {
  Receiver receiver({});
  std::array<std::byte, 8> into{};
  receiver.inbox.expect_reply(std::array{Piece{into.data(), into.size()}}, into.size());
  EXPECT_EQ(failure_of([&] { receiver.feed(tcp::encode({FrameKind::Reply, 9})); }),
            Cause::Protocol);
}

TEST(TcpFrames, APeerMayNotQueueMoreMessagesOrRepliesThanTheLimit) {
  std::vector<std::byte> memory(8);
  Receiver receiver(memory);
  std::vector<std::byte> message;
  append(message, {FrameKind::Message, head_size}, head_of(1));
  for (std::size_t i = 0; i < ring_slots; ++i) receiver.feed(message);
  EXPECT_EQ(failure_of([&] { receiver.feed(message); }), Cause::Protocol);

  Receiver reader(memory);
  const auto read = tcp::encode({FrameKind::Read, 8, reader.start()});
  for (std::size_t i = 0; i < tcp::max_unfinished; ++i) reader.feed(read);
  EXPECT_EQ(failure_of([&] { reader.feed(read); }), Cause::Protocol);
}

TEST(TcpFrames, AWriteOfMoreThan4GiBGoesStraightIntoTheRegion) {
  constexpr std::size_t gibibyte = 1 << 30;
  const base::Mapping untouched = base::Mapping::anonymous(5 * gibibyte);
  Receiver receiver(untouched.bytes());
  receiver.feed(tcp::encode({FrameKind::Write, untouched.size(), receiver.start()}));
  for (std::size_t at = 0; at < untouched.size(); at += gibibyte) {
    const base::MutableBytes direct = receiver.inbox.room().direct;
    ASSERT_EQ(direct.data(), untouched.data() + at);
    ASSERT_EQ(direct.size(), untouched.size() - at);
    receiver.inbox.received(gibibyte);
  }
  EXPECT_TRUE(receiver.inbox.room().direct.empty());
}

TEST(Tcp, WorksOverIpv6) {
  const Pair pair(*tcp::listen("::1"));
  pair.client->send(head_of(6), {});
  EXPECT_EQ(number_of(pair.receive(*pair.server)), 6U);
}

TEST(Tcp, AHelloMayComeAByteAtATime) {
  const auto door = tcp::listen("127.0.0.1");
  const base::Descriptor caller = raw_socket(door->endpoint());
  std::unique_ptr<Connection> accepted;
  for (const std::byte& letter : make_hello(token)) {
    ASSERT_EQ(accepted, nullptr);
    base::send_with_descriptors(caller.get(), {&letter, 1}, {});
    accepted = door->accept(token, base::after(1ms));
  }
  EXPECT_TRUE(accepted || door->accept(token, base::after(hang_timeout)));
}

TEST(Tcp, ARegionThatEndsDuringAWriteIsNeverTouchedAgain) {
  const Pair pair = tcp_pair();
  const Buffer from(*pair.client, large, 1);
  Buffer to(*pair.server, large, 2);
  pair.client->write(from.whole(), pair.share(*pair.server, to), nullptr);
  eventually([&] { return pair.server->poll().empty() && to.bytes[0] == from.bytes[0]; });
  to.region.reset();
  ASSERT_EQ(::mprotect(to.bytes.data(), large, PROT_NONE), 0);
  EXPECT_EQ(pair.client_failure([] {}), Cause::AccessDenied);
}

TEST(Tcp, ARegionThatEndsDuringAReadIsNeverTouchedAgain) {
  const Pair pair = tcp_pair();
  const Buffer into(*pair.client, large, 1);
  Buffer source(*pair.server, large, 2);
  const Ticket ticket = pair.client->read(into.whole(), pair.share(*pair.server, source));
  eventually([&] {
    pair.server->poll();
    return !pair.client->completed(ticket) && into.bytes[0] == source.bytes[0];
  });
  source.region.reset();
  EXPECT_EQ(failure_of([&] { pair.finish(*pair.client, ticket); }), Cause::Disconnected);
}

TEST(Tcp, ARefusalGetsThroughBehindTheOwnersOwnOutput) {
  const Pair pair = tcp_pair();
  const Buffer at_client(*pair.client, large, 1);
  const Buffer at_server(*pair.server, large, 2);
  const RemoteAddress server_start = pair.share(*pair.server, at_server);
  pair.server->write(at_server.whole(), pair.share(*pair.client, at_client), nullptr);
  EXPECT_EQ(pair.client_failure(
                [&] { pair.client->write(at_client.whole(), server_start + 1, nullptr); }),
            Cause::AccessDenied);
  EXPECT_TRUE(at_server.unchanged());
}

TEST(Tcp, MessagesQueueBehindAFullSocketUpToTheirCredit) {
  const Pair pair = tcp_pair();
  const Buffer from(*pair.client, large, 1);
  const Buffer to(*pair.server, large, 2);
  const Ticket ticket = pair.client->write(from.whole(), pair.share(*pair.server, to), nullptr);
  for (std::size_t i = 0; i < ring_slots; ++i) pair.client->send(head_of(i), pattern(5000, i));
  EXPECT_THROW(pair.client->send({}, {}), std::length_error);
  EXPECT_FALSE(pair.client->completed(ticket));
  for (std::size_t i = 0; i < ring_slots; ++i) {
    EXPECT_TRUE(same(pair.receive(*pair.server).subspan(head_size), pattern(5000, i))) << i;
  }
  EXPECT_TRUE(same(to.bytes, from.bytes));
}

TEST(Tcp, OneUnfinishedOperationTooManyIsRefusedAndTheConnectionLives) {
  const Pair pair = tcp_pair();
  const Buffer into(*pair.client, 8, 1);
  const Buffer source(*pair.server, 8, 2);
  Ticket last = pair.client->read(into.whole(), pair.share(*pair.server, source));
  for (std::size_t i = 1; i < tcp::max_unfinished; ++i) last = pair.client->read({}, {});
  EXPECT_THROW(pair.client->read({}, {}), std::length_error);
  pair.finish(*pair.client, last);
  EXPECT_TRUE(same(into.bytes, source.bytes));
}

}  // namespace
}  // namespace rdmalib::test
