// Connections that share an endpoint, as those of a large lease do.

#include <gmock/gmock.h>
#include <poll.h>

#include <deque>
#include <thread>

#include "tests/fabric/rig.hpp"

namespace rdmalib::test {
namespace {

/// Both ends of connections that expect to be a thousand.
class SharedEndpoint : public testing::TestWithParam<fabric::Choice> {
 protected:
  void add_pairs(std::size_t count, std::uint64_t group = 1) {
    TransportOptions options = options_for(GetParam());
    options.expected_connections = 1000;
    options.group = 2 * group;
    const auto door = listen(TransportKind::Fabric, loopback_ip, options);
    ++options.group;
    while (count-- > 0) pairs.emplace_back(*door, options);
  }

  [[nodiscard]] std::size_t endpoints() const {
    return dynamic_cast<fabric::FabricDomain&>(pairs.back().client->domain()).endpoints;
  }

  static void expect_echo(const Pair& pair, std::uint64_t number) {
    const auto body = pattern(number * 997 % max_body_size, number);
    pair.client->send(head_of(number), body);
    pair.server->send(head_of(number), pair.receive(*pair.server).subspan(head_size));
    const base::Bytes answer = pair.receive(*pair.client);
    EXPECT_EQ(number_of(answer), number);
    EXPECT_TRUE(same(answer.subspan(head_size), body));
  }

  std::deque<Pair> pairs;
};

INSTANTIATE_TEST_SUITE_P(, SharedEndpoint,
                         testing::Values(fabric::Choice{"tcp", "lo"},
                                         fabric::Choice{"strict", "like_efa"},
                                         fabric::Choice{"strict", "like_cxi"},
                                         fabric::Choice{"strict", "least"}));

TEST_P(SharedEndpoint, GivesEachConnectionItsOwnMessagesWhoeverPolls) {
  add_pairs(9);
  EXPECT_EQ(endpoints(), 4U);
  pairs.pop_back();
  EXPECT_EQ(endpoints(), 2U);
  for (std::uint64_t number = 0; number < ring_slots; ++number) {
    for (std::size_t i = 0; i < pairs.size(); ++i)
      pairs[i].client->send(head_of(100 * i + number), {});
  }
  for (std::size_t i = pairs.size(); i-- > 0;) {
    for (std::uint64_t number = 0; number < ring_slots; ++number) {
      ASSERT_EQ(number_of(pairs[i].receive(*pairs[i].server)), 100 * i + number);
    }
  }
}

TEST_P(SharedEndpoint, LosesNoWakeUpAmongThreadsThatSleep) {
  add_pairs(4);
  const auto next = [](Connection& end) {
    const base::Deadline deadline = base::after(hang_timeout);
    base::Bytes message;
    while ((message = end.poll()).empty() && base::Clock::now() < deadline) end.sleep(deadline);
    return message.empty() || base::Clock::now() >= deadline ? UINT64_MAX : number_of(message);
  };
  constexpr std::uint64_t rounds = 300;
  std::vector<std::jthread> threads;
  for (const Pair& pair : pairs) {
    threads.emplace_back([&] {
      for (std::uint64_t round = 0; round < rounds; ++round) {
        ASSERT_EQ(next(*pair.server), round);
        pair.server->send(head_of(round), {});
      }
      while (pair.server->has_unsent()) pair.server->poll();
    });
    threads.emplace_back([&] {
      for (std::uint64_t round = 0; round < rounds; ++round) {
        pair.client->send(head_of(round), {});
        ASSERT_EQ(next(*pair.client), round);
      }
    });
  }
}

TEST_P(SharedEndpoint, OutlivesAConnectionThatClosesInGoodOrder) {
  add_pairs(3);
  for (const Pair& pair : pairs) expect_echo(pair, 1);
  {
    const Buffer from(*pairs[0].client, 100, 1);
    const Buffer to(*pairs[0].server, 100, 2);
    const RemoteAddress start = pairs[0].share(*pairs[0].server, to);
    pairs[0].finish(*pairs[0].client, pairs[0].client->write(from.whole(), start, nullptr));
  }
  pairs[0].server.reset();
  EXPECT_EQ(await_failure(*pairs[0].client).cause(), Cause::Disconnected);
  pairs.pop_front();
  for (const Pair& pair : pairs) expect_echo(pair, 2);
}

TEST_P(SharedEndpoint, AbandoningOneStopsAWriteUnderWayAndEndsItsGroupAlone) {
  add_pairs(2);
  add_pairs(1, 2);
  Pair& pair = pairs[0];
  const Buffer from(*pair.client, 32 << 20, 1);
  const Buffer to(*pair.server, 32 << 20, 2);
  const Ticket ticket = pair.client->write(from.whole(), pair.share(*pair.server, to), nullptr);
  eventually([&] {
    pair.client->completed(ticket);
    pair.server->poll();
    return same(to.bytes.first(8), from.bytes.first(8));
  });
  ASSERT_FALSE(same(to.bytes.last(8), from.bytes.last(8)));
  pairs[1].server->arm();
  pair.server->abandon_output();
  pair.server.reset();
  fill(to.bytes, 2);
  EXPECT_TRUE(base::wait_for(pairs[1].server->wake_descriptor(), POLLIN, base::Deadline{}));
  EXPECT_EQ(await_failure(*pairs[1].server).cause(), Cause::Disconnected);
  EXPECT_EQ(await_failure(*pair.client).cause(), Cause::Disconnected);
  pair.client->abandon_output();
  pair.client.reset();
  expect_echo(pairs[2], 3);
  EXPECT_TRUE(to.unchanged());
}

TEST(ScarceEndpoints, RunningOutOfThemIsNotBlamedOnMemoryAlone) {
  std::vector<fabric::PortAttachment> places;
  EXPECT_THAT(
      [&] {
        while (places.size() < 100) places.push_back(open_port({"strict", "least"}));
      },
      testing::ThrowsMessage<TransportError>(testing::HasSubstr("beside this process's 8")));
}

}  // namespace
}  // namespace rdmalib::test
