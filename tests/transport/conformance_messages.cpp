// Messages, and sleeping until they come.

#include <poll.h>
#include <sys/epoll.h>

#include <future>

#include "tests/transport/conformance.hpp"

namespace rdmalib::test {
namespace {

std::vector<std::size_t> body_sizes(const Traits& traits) {
  std::vector<std::size_t> sizes{0, 1, 7, 8, 15, 16, 17, max_body_size - 1, max_body_size};
  for (const std::size_t size :
       {traits.inline_size - 1, traits.inline_size, traits.inline_size + 1}) {
    if (size >= head_size && size - head_size <= max_body_size) sizes.push_back(size - head_size);
  }
  return sizes;
}

bool is_message(base::Bytes message, std::uint64_t number, std::size_t body_size) {
  return same(message.first(head_size), head_of(number)) &&
         same(message.subspan(head_size), pattern(body_size, number));
}

void compose(base::MutableBytes message, std::uint64_t number) {
  std::ranges::copy(head_of(number), message.begin());
  fill(message.subspan(head_size), number);
}

bool is_readable(int descriptor) { return base::wait_for(descriptor, POLLIN, base::Clock::now()); }

/// A wait that runs out is a lost wake-up, though the message would be there afterwards.
base::Bytes receive_asleep(Connection& end, bool on_descriptor) {
  const base::Deadline deadline = base::after(hang_timeout);
  while (base::Clock::now() < deadline) {
    if (on_descriptor) end.arm();
    if (const base::Bytes message = end.poll(); !message.empty()) return message;
    if (on_descriptor) {
      base::wait_for(end.wake_descriptor(), POLLIN, deadline);
    } else {
      end.sleep(deadline);
    }
  }
  throw std::runtime_error("a wake-up was lost");
}

TEST_P(Conformance, MessagesOfEverySizeArriveWholeAndAligned) {
  const Pair pair = connected();
  for (const std::size_t size : body_sizes(pair.client->traits())) {
    pair.client->send(head_of(size), pattern(size, size));
    const base::Bytes request = pair.receive(*pair.server);
    EXPECT_TRUE(is_message(request, size, size)) << size;
    EXPECT_EQ(base::address_of(request.data() + head_size) % 16, 0U);
    pair.server->send(head_of(size), request.subspan(head_size));
    EXPECT_TRUE(is_message(pair.receive(*pair.client), size, size)) << size;
  }
  EXPECT_TRUE(pair.client->poll().empty());
  EXPECT_TRUE(pair.server->poll().empty());
}

TEST_P(Conformance, PostedMessagesArriveInOrderOnceTheyAreFlushedOrAnotherIsSent) {
  const Pair pair = connected();
  constexpr std::array<std::size_t, 7> sizes{0, 16, 17, 80, 8, 81, max_body_size};
  std::uint64_t number = 0;
  for (std::size_t count = 1; count <= ring_slots; ++count) {
    const auto size_of = [&](std::uint64_t which) {
      return sizes[which % (count % 2 == 0 ? sizes.size() : 5)];
    };
    for (std::uint64_t i = number; i < number + count; ++i) {
      if (i + 1 == number + count && count % 3 == 0) {
        pair.client->send(head_of(i), pattern(size_of(i), i));
      } else {
        pair.client->post(head_of(i), pattern(size_of(i), i));
      }
    }
    if (count % 3 != 0) pair.client->flush();
    for (const std::uint64_t end = number + count; number < end; ++number) {
      ASSERT_TRUE(is_message(pair.receive(*pair.server), number, size_of(number))) << number;
    }
    EXPECT_TRUE(pair.server->poll().empty());
  }
}

TEST_P(Conformance, MessagesOfEverySizeGoFromRegisteredMemory) {
  const Pair pair = connected();
  const Buffer from(*pair.client, head_size + max_body_size, 1);
  for (const std::size_t size : body_sizes(pair.client->traits())) {
    compose(from.bytes.first(head_size + size), size);
    pair.finish(*pair.client, pair.client->send(std::array{from.piece(0, head_size + size)}));
    fill(from.bytes, 0);
    EXPECT_TRUE(is_message(pair.receive(*pair.server), size, size)) << size;
  }
}

TEST_P(Conformance, AMessageIsGatheredFromItsPiecesAndThoseWithNoRegionAreCopiedAtOnce) {
  const Pair pair = connected();
  constexpr std::size_t piece_size = 100;
  for (const std::size_t count : {std::size_t{1}, std::size_t{2}, max_pieces - 1, max_pieces}) {
    const Buffer from(*pair.client, count * piece_size, 1);
    compose(from.bytes, count);
    std::vector<std::byte> loose(from.bytes.begin(), from.bytes.end());
    std::vector<Piece> pieces;
    for (std::size_t at = 0; at < loose.size(); at += piece_size) {
      pieces.push_back(pieces.size() % 3 == 0 ? Piece{&loose[at], piece_size}
                                              : from.piece(at, piece_size));
    }
    const Ticket ticket = pair.client->send(pieces);
    fill(loose, 0);
    std::ranges::fill(pieces, Piece{});
    EXPECT_TRUE(is_message(pair.receive(*pair.server), count, loose.size() - head_size)) << count;
    pair.finish(*pair.client, ticket);
  }
}

TEST_P(Conformance, AMessageOfAnImpossibleShapeIsRefusedAndTheConnectionLives) {
  const Pair pair = connected();
  const Buffer from(*pair.client, head_size + max_body_size + 1, 1);
  EXPECT_THROW(pair.client->send({}, pattern(max_body_size + 1, 0)), std::logic_error);
  EXPECT_THROW(pair.client->send(from.whole()), std::logic_error);
  EXPECT_THROW(pair.client->send(std::array{from.piece(0, head_size - 1)}), std::logic_error);
  EXPECT_THROW(pair.client->send(std::vector(max_pieces + 1, from.piece(0, 8))), std::logic_error);
  pair.client->send(head_of(1), {});
  EXPECT_TRUE(is_message(pair.receive(*pair.server), 1, 0));
}

TEST_P(Conformance, AWholeRingIsSentWithoutThePeerAndItsMessagesLastAndMayBeChanged) {
  const Pair pair = connected();
  for (std::size_t i = 0; i < ring_slots; ++i) {
    pair.server->send(head_of(i), pattern(max_body_size, i));
  }
  std::vector<base::MutableBytes> messages;
  for (std::size_t i = 0; i < ring_slots; ++i) {
    messages.push_back(pair.receive(*pair.client));
    EXPECT_TRUE(is_message(messages[i], i, max_body_size)) << i;
    compose(messages[i], i + 100);
  }
  EXPECT_TRUE(pair.client->poll().empty());
  for (std::size_t i = 0; i < ring_slots; ++i) {
    EXPECT_TRUE(is_message(messages[i], i + 100, max_body_size)) << i;
  }
}

TEST_P(Conformance, MessagesKeepTheirOrderAsTheRingWraps) {
  const Pair pair = connected();
  // Past any 16-bit counter, except where the device may be an emulated one. Fabric's has 8 bits.
  const std::uint64_t total = scaled(70000, 1500);
  for (std::uint64_t sent = 0, answered = 0; answered < total; ++answered) {
    for (; sent < std::min(total, answered + ring_slots); ++sent) {
      pair.client->send(head_of(sent), pattern(sent % 41, sent));
    }
    pair.server->send(head_of(answered), pair.receive(*pair.server).subspan(head_size));
    ASSERT_TRUE(is_message(pair.receive(*pair.client), answered, answered % 41)) << answered;
  }
}

TEST_P(Conformance, SleepLastsUntilTheDeadlineUnlessAMessageIsThere) {
  const Pair pair = connected();
  const base::Deadline deadline = base::after(20ms);
  pair.server->sleep(deadline);
  EXPECT_GE(base::Clock::now(), deadline);

  pair.client->send(head_of(1), {});
  pair.server->sleep(base::never);
  pair.server->sleep(base::never);
  EXPECT_EQ(number_of(pair.receive(*pair.server)), 1U);
}

TEST_P(Conformance, TheWakeDescriptorWorksInAnotherEpollAndArmingClearsIt) {
  const Pair pair = connected();
  const base::Descriptor outer =
      base::own(::epoll_create1(EPOLL_CLOEXEC), "create an epoll descriptor");
  epoll_event event{EPOLLIN, {}};
  ASSERT_EQ(::epoll_ctl(outer.get(), EPOLL_CTL_ADD, pair.server->wake_descriptor(), &event), 0);
  for (std::uint64_t round = 0; round < 3; ++round) {
    eventually([&] {
      pair.server->arm();
      return pair.server->poll().empty() && !is_readable(outer.get());
    });
    pair.client->send(head_of(round), {});
    ASSERT_TRUE(base::wait_for(outer.get(), POLLIN, base::after(hang_timeout)));
    EXPECT_EQ(number_of(pair.receive(*pair.server)), round);
  }
}

TEST_P(Conformance, AMessageThatAnotherCallTakesInStillWakesTheOneWhoArmed) {
  const Pair pair = connected();
  pair.server->arm();
  const Buffer from(*pair.client, head_size, 1);
  pair.finish(*pair.client, pair.client->send(from.whole()));
  pair.server->completed({});
  EXPECT_TRUE(base::wait_for(pair.server->wake_descriptor(), POLLIN, base::after(hang_timeout)));
}

TEST_P(Conformance, PollingInVainDoesNotUseUpTheWakeUpOfTheOneWhoArmed) {
  const Pair pair = connected();
  pair.server->arm();
  pair.client->send(head_of(1), {});
  EXPECT_EQ(number_of(pair.receive(*pair.server)), 1U);
  // A back end may look for other events after a silence, so this polls through one.
  for (const base::Deadline end = base::after(std::chrono::milliseconds(200));
       base::Clock::now() < end;) {
    ASSERT_TRUE(pair.server->poll().empty());
  }
  pair.client->send(head_of(2), {});
  EXPECT_TRUE(base::wait_for(pair.server->wake_descriptor(), POLLIN, base::after(hang_timeout)));
}

TEST_P(Conformance, NoWakeUpIsLostWhenMessagesRaceWithFallingAsleep) {
  const Pair pair = connected();
  const std::uint64_t total = scaled(10000, 300);
  auto echo = std::async(std::launch::async, [&] {
    for (std::uint64_t i = 0; i < total; ++i) {
      pair.server->send(head_of(number_of(receive_asleep(*pair.server, i % 2 == 0))), {});
    }
  });
  for (std::uint64_t i = 0; i < total; ++i) {
    pair.client->send(head_of(i), {});
    // An answer that is polled for is followed by a request just as the peer falls asleep.
    base::Bytes answer;
    for (std::uint64_t polls = 0; polls < i % 7 * 300 && answer.empty(); ++polls) {
      answer = pair.client->poll();
      if (!pair.client->traits().shares_memory) polls += 100;
    }
    if (answer.empty()) answer = receive_asleep(*pair.client, i % 3 == 0);
    EXPECT_EQ(number_of(answer), i);
  }
  echo.get();
}

TEST_P(Conformance, ALargeTransferFinishesWhileBothEndsOnlySleep) {
  for (const bool on_descriptor : {false, true}) {
    const Pair pair = connected();
    const Buffer from(*pair.client, 16 << 20, 1);
    const Buffer to(*pair.server, 16 << 20, 2);
    const RemoteAddress start = pair.share(*pair.server, to);
    const Head notice = head_of(1);
    const Ticket ticket = pair.client->write(from.whole(), start, &notice);
    auto answer = std::async(std::launch::async, [&] {
      receive_asleep(*pair.server, on_descriptor);
      pair.server->send(head_of(2), {});
    });
    EXPECT_EQ(number_of(receive_asleep(*pair.client, on_descriptor)), 2U);
    answer.get();
    pair.finish(*pair.client, ticket);
    EXPECT_TRUE(same(to.bytes, from.bytes));
  }
}

TEST_P(Conformance, ATicketThatCompletesWakesTheOneWhoArmed) {
  const Pair pair = connected();
  const Buffer source(*pair.server, 100, 1);
  const Buffer into(*pair.client, 100, 2);
  const RemoteAddress start = pair.share(*pair.server, source);
  const Ticket ticket = pair.client->read(into.whole(), start);
  eventually([&] {
    pair.client->arm();
    if (pair.client->completed(ticket)) return true;
    eventually([&] {
      pair.server->poll();
      return is_readable(pair.client->wake_descriptor());
    });
    return false;
  });
  EXPECT_TRUE(same(into.bytes, source.bytes));
}

}  // namespace
}  // namespace rdmalib::test
