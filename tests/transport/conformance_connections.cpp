// How connections begin and end.

#include <poll.h>
#include <spawn.h>
#include <sys/wait.h>

#include <csignal>
#include <future>

#include "tests/transport/conformance.hpp"

namespace rdmalib::test {
namespace {

/// Runs peer.cpp.
class PeerProcess {
 public:
  explicit PeerProcess(const Endpoint& endpoint) {
    std::vector<std::string> words = peer_command(endpoint);
    std::vector<char*> arguments(words.size() + 1);
    std::ranges::transform(words, arguments.begin(), [](std::string& word) { return word.data(); });
    errno = ::posix_spawn(&id_, arguments[0], nullptr, nullptr, arguments.data(), environ);
    if (errno != 0) base::throw_errno("start the peer");
  }
  PeerProcess(const PeerProcess&) = delete;
  PeerProcess& operator=(const PeerProcess&) = delete;
  ~PeerProcess() {
    kill();
    ::waitpid(id_, nullptr, 0);
  }

  [[nodiscard]] int id() const { return id_; }
  void kill() const { ::kill(id_, SIGKILL); }

 private:
  pid_t id_ = 0;
};

base::Bytes sleep_and_receive(Connection& end) {
  while (true) {
    end.sleep(base::never);
    if (const base::Bytes message = end.poll(); !message.empty()) return message;
  }
}

TEST_P(Conformance, AcceptGivesUpAtItsDeadline) {
  const auto alone = listener();
  EXPECT_EQ(alone->endpoint().kind, GetParam().kind);
  const base::Deadline deadline = base::after(20ms);
  EXPECT_EQ(alone->accept(token, deadline), nullptr);
  EXPECT_GE(base::Clock::now(), deadline);
}

TEST_P(Conformance, AWrongTokenIsRefusedAndTheRightOneStillGetsIn) {
  const auto door = listener();
  auto accepted = std::async(std::launch::async,
                             [&] { return door->accept(token, base::after(hang_timeout)); });
  for (const std::size_t at : {std::size_t{0}, token.size() - 1}) {
    Token wrong = token;
    wrong[at] ^= std::byte{0x80};
    EXPECT_EQ(failure_of([&] { connect(door->endpoint(), wrong, base::after(hang_timeout)); }),
              Cause::Refused);
  }
  const auto client =
      connect(door->endpoint(), token, base::after(hang_timeout), {GetParam().address()});
  const auto server = accepted.get();
  ASSERT_NE(server, nullptr);
  client->send(head_of(1), {});
  EXPECT_EQ(number_of(sleep_and_receive(*server)), 1U);
}

TEST_P(Conformance, WhereNobodyListensIsUnreachable) {
  const Endpoint gone = listener()->endpoint();
  EXPECT_EQ(failure_of([&] { connect(gone, token, base::after(hang_timeout)); }),
            Cause::Unreachable);
}

TEST_P(Conformance, AListenerThatDoesNotAcceptIsUnreachableAndLaterServesOthers) {
  const auto door = listener();
  EXPECT_EQ(failure_of([&] { connect(door->endpoint(), token, base::after(50ms)); }),
            Cause::Unreachable);
  const Pair pair(*door);
  pair.client->send(head_of(1), {});
  EXPECT_EQ(number_of(pair.receive(*pair.server)), 1U);
}

TEST_P(Conformance, OneListenerMakesSeparateConnections) {
  const auto door = listener();
  const Pair first(*door);
  const Pair second(*door);
  first.client->send(head_of(1), {});
  second.client->send(head_of(2), {});
  EXPECT_EQ(number_of(second.receive(*second.server)), 2U);
  EXPECT_EQ(number_of(first.receive(*first.server)), 1U);
  EXPECT_EQ(&first.client->domain(), &second.client->domain());
}

TEST_P(Conformance, MessagesSentBeforeAPeerClosesComeBeforeTheError) {
  Pair pair = connected();
  for (std::uint64_t i = 0; i < ring_slots; ++i) pair.client->send(head_of(i), {});
  pair.client.reset();
  for (std::uint64_t i = 0; i < ring_slots; ++i) {
    EXPECT_EQ(number_of(pair.receive(*pair.server)), i);
  }
  EXPECT_EQ(failure_of([&] { pair.receive(*pair.server); }), Cause::Disconnected);
}

TEST_P(Conformance, APeerThatClosesWakesTheOneWhoArmed) {
  Pair pair = connected();
  pair.client->arm();
  pair.server.reset();
  EXPECT_TRUE(base::wait_for(pair.client->wake_descriptor(), POLLIN, base::after(hang_timeout)));
  EXPECT_EQ(await_failure(*pair.client).cause(), Cause::Disconnected);
}

TEST_P(Conformance, APeerThatIsKilledEndsASleepWithNoDeadline) {
  if (GetParam().one_process) GTEST_SKIP();
  const auto door = listener();
  const PeerProcess peer(door->endpoint());
  const auto connection = door->accept(Token{}, base::after(hang_timeout));
  ASSERT_NE(connection, nullptr);
  EXPECT_EQ(connection->peer_process().value_or(peer.id()), peer.id());
  connection->send(head_of(1), {});
  EXPECT_EQ(number_of(sleep_and_receive(*connection)), 1U);
  auto sleeper = std::async(std::launch::async,
                            [&] { return failure_of([&] { sleep_and_receive(*connection); }); });
  peer.kill();
  EXPECT_EQ(sleeper.get(), Cause::Disconnected);
}

TEST_P(Conformance, APeerThatIsKilledWakesTheOneWhoArmed) {
  if (GetParam().one_process) GTEST_SKIP();
  const auto door = listener();
  const PeerProcess peer(door->endpoint());
  const auto connection = door->accept(Token{}, base::after(hang_timeout));
  ASSERT_NE(connection, nullptr);
  connection->arm();
  peer.kill();
  EXPECT_TRUE(base::wait_for(connection->wake_descriptor(), POLLIN, base::after(hang_timeout)));
  EXPECT_EQ(await_failure(*connection).cause(), Cause::Disconnected);
}

TEST_P(Conformance, EveryOperationThrowsTheFirstErrorAgain) {
  Pair pair = connected();
  Connection& client = *pair.client;
  const Buffer local(client, 64, 1);
  const Buffer remote(*pair.server, 64, 2);
  const RemoteAddress start = pair.share(*pair.server, remote);
  ASSERT_EQ(pair.client_failure([&] { client.read(local.whole(), start + 1); }),
            Cause::AccessDenied);
  pair.server.reset();
  const std::vector<std::function<void()>> calls{
      [&] { client.send({}, {}); },
      [&] { client.send(local.whole()); },
      [&] { client.poll(); },
      [&] { client.write(local.whole(), start, nullptr); },
      [&] { client.read(local.whole(), start); },
      [&] { client.fetch_add(local.piece(0, 8), start, 1); },
      [&] { client.compare_swap(local.piece(0, 8), start, 1, 2); },
      [&] { client.completed({}); },
      [&] { client.arm(); },
      [&] { client.sleep(base::never); }};
  for (std::size_t i = 0; i < calls.size(); ++i) {
    EXPECT_EQ(failure_of(calls[i]), Cause::AccessDenied) << "call " << i;
  }
}

TEST_P(Conformance, NoWriteLandsAfterTheOwnerHasClosed) {
  Pair pair = connected();
  const Buffer from(*pair.client, 4096, 1);
  const Buffer to(*pair.server, 4096, 2);
  const RemoteAddress start = pair.share(*pair.server, to);
  pair.server.reset();
  EXPECT_EQ(pair.client_failure([&] { pair.client->write(from.whole(), start, nullptr); }),
            Cause::Disconnected);
  EXPECT_TRUE(to.unchanged());
}

TEST_P(Conformance, ClosingFreesBorrowedMemoryAtOnce) {
  Pair pair = connected();
  const Buffer source(*pair.server, 1 << 20, 1);
  const Buffer into(*pair.client, 1 << 20, 2);
  const RemoteAddress start = pair.share(*pair.server, source);
  pair.client->read(into.whole(), start);
  pair.client.reset();
  fill(into.bytes, 2);
  await_failure(*pair.server);
  EXPECT_TRUE(into.unchanged());
}

TEST_P(Conformance, ConnectionsLeaveNoDescriptorBehind) {
  const auto use_one = [] {
    const Pair pair = connected();
    const Buffer buffer(*pair.server, 64, 1);
    pair.share(*pair.server, buffer);
    pair.client->arm();
  };
  use_one();  // A library may keep a device open from its first use on.
  const std::size_t before = open_descriptors();
  for (int i = 0; i < 3; ++i) use_one();
  EXPECT_EQ(open_descriptors(), before);
}

}  // namespace
}  // namespace rdmalib::test
