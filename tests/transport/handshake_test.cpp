// What shm and tcp share: the listener, the keys, and how they take a fork.

#include <fcntl.h>
#include <poll.h>
#include <sys/resource.h>
#include <sys/wait.h>

#include <future>

#include "rdmalib/transport/socket/keyed_domain.hpp"
#include "tests/transport/conformance.hpp"
#include "tests/transport/raw_socket.hpp"

namespace rdmalib::test {
namespace {

class OverSockets : public Conformance {};

/// All that the listener says before it hangs up.
std::vector<std::byte> answer_to(Listener& door, const base::Descriptor& caller) {
  eventually([&] {
    EXPECT_EQ(door.accept(token, base::Clock::now()), nullptr);
    return base::wait_for(caller.get(), POLLRDHUP, base::Clock::now());
  });
  std::vector<std::byte> answer(100);
  std::vector<base::Descriptor> passed;
  const auto size = base::receive_with_descriptors(caller.get(), answer, passed);
  EXPECT_TRUE(passed.empty());
  answer.resize(static_cast<std::size_t>(std::max<std::ptrdiff_t>(size, 0)));
  return answer;
}

base::Descriptor say(const Listener& door, base::Bytes bytes) {
  base::Descriptor caller = raw_socket(door.endpoint());
  EXPECT_EQ(base::send_with_descriptors(caller.get(), bytes, {}), std::ssize(bytes));
  return caller;
}

/// Lets the process open no more descriptors.
class NoFreeDescriptors {
 public:
  NoFreeDescriptors() {
    ::getrlimit(RLIMIT_NOFILE, &before_);
    const auto lowest_free = static_cast<rlim_t>(base::Descriptor(::open("/", O_PATH)).get());
    const rlimit tight{lowest_free, before_.rlim_max};
    ::setrlimit(RLIMIT_NOFILE, &tight);
  }
  NoFreeDescriptors(const NoFreeDescriptors&) = delete;
  NoFreeDescriptors& operator=(const NoFreeDescriptors&) = delete;
  ~NoFreeDescriptors() { ::setrlimit(RLIMIT_NOFILE, &before_); }

 private:
  rlimit before_{};
};

TEST(Hello, IsWelcomeOnlyIfEveryBitIsRight) {
  EXPECT_EQ(judge(make_hello(token), token), HelloAnswer::Welcome);
  for (std::size_t bit = 0; bit < sizeof(Hello) * 8; ++bit) {
    Hello hello = make_hello(token);
    hello[bit / 8] ^= std::byte{1} << bit % 8;
    const HelloAnswer past_the_mark =
        bit < 64 ? HelloAnswer::WrongVersion : HelloAnswer::WrongToken;
    EXPECT_EQ(judge(hello, token), bit < 32 ? HelloAnswer::Stranger : past_the_mark) << bit;
  }
}

TEST_P(OverSockets, GarbageGetsNoAnswer) {
  const auto door = listener();
  for (const std::size_t size : {sizeof(Hello), std::size_t{5000}}) {
    EXPECT_TRUE(answer_to(*door, say(*door, pattern(size, 1))).empty());
  }
  EXPECT_NO_THROW(Pair{*door});
}

TEST_P(OverSockets, OnlyACallerWithTheTokenLearnsThatItsVersionIsWrong) {
  const auto door = listener();
  const auto verdict_on = [&](const Token& presented) {
    const auto answer =
        answer_to(*door, say(*door, make_hello(presented, socket_protocol_version + 1)));
    return answer.size() == 1 ? base::load<HelloAnswer>(answer.data()) : HelloAnswer::Stranger;
  };
  EXPECT_EQ(verdict_on(token), HelloAnswer::WrongVersion);
  EXPECT_EQ(verdict_on(Token{}), HelloAnswer::WrongToken);
}

TEST_P(OverSockets, SilentStrangersHoldNobodyUpAndTheOldestAreDropped) {
  const auto door = listener();
  std::vector<base::Descriptor> strangers;
  for (std::size_t i = 0; i < SocketListener::max_strangers + 2; ++i) {
    strangers.push_back(i % 2 == 0 ? raw_socket(door->endpoint())
                                   : say(*door, base::Bytes(make_hello(token)).first(10)));
  }
  EXPECT_NO_THROW(Pair{*door});
  EXPECT_TRUE(answer_to(*door, strangers[0]).empty());
  EXPECT_TRUE(answer_to(*door, strangers[1]).empty());
  EXPECT_FALSE(base::wait_for(strangers.back().get(), POLLRDHUP, base::Clock::now()));
}

TEST_P(OverSockets, AListenerSurvivesRunningOutOfDescriptors) {
  const auto door = listener();
  const base::Descriptor first = raw_socket(door->endpoint());
  EXPECT_EQ(door->accept(token, base::after(10ms)), nullptr);
  const base::Descriptor second = raw_socket(door->endpoint());
  const base::Descriptor third = raw_socket(door->endpoint());
  {
    const NoFreeDescriptors limit;
    EXPECT_EQ(door->accept(token, base::after(20ms)), nullptr);
  }
  EXPECT_NO_THROW(Pair{*door});
  EXPECT_TRUE(base::wait_for(first.get(), POLLRDHUP, base::after(hang_timeout)));
}

TEST_P(OverSockets, AForkedChildThatDestroysEverythingLeavesTheParentAlone) {
  Pair pair = connected();
  const Buffer local(*pair.client, 100, 1);
  Buffer remote(*pair.server, 100, 2);
  const RemoteAddress start = pair.share(*pair.server, remote);
  pair.finish(*pair.client, pair.client->read(local.whole(), start));
  pair.client->send(head_of(7), {});
  const pid_t child = ::fork();
  if (child == 0) {
    remote.region.reset();
    pair.client.reset();
    pair.server.reset();
    ::_exit(0);
  }
  int status = -1;
  ASSERT_EQ(::waitpid(child, &status, 0), child);
  EXPECT_EQ(status, 0);
  EXPECT_EQ(number_of(pair.receive(*pair.server)), 7U);
  fill(remote.bytes, 3);
  pair.finish(*pair.client, pair.client->read(local.whole(), start));
  EXPECT_TRUE(same(local.bytes, remote.bytes));
}

TEST_P(OverSockets, AKeyWorksOnlyOnAConnectionThatExposedIt) {
  const Pair trusted = connected();
  const Pair other = connected();
  const Buffer secret(*trusted.server, 100, 1);
  const Buffer into(*other.client, 100, 2);
  const RemoteAddress start = trusted.share(*trusted.server, secret);
  EXPECT_EQ(other.client_failure([&] { other.client->read(into.whole(), start); }),
            Cause::AccessDenied);
  EXPECT_TRUE(into.unchanged());
}

TEST_P(OverSockets, ARegionOfAnotherDomainCannotBeExposed) {
  const auto foreign = std::make_shared<KeyedDomain>()->register_memory({});
  EXPECT_THROW(connected().client->expose(*foreign), std::invalid_argument);
}

TEST_P(OverSockets, SendingToAPeerThatHasClosedLosesNoneOfItsMessages) {
  Pair pair = connected();
  pair.server->send(head_of(1), {});
  pair.server.reset();
  for (int i = 0; i < 3; ++i) pair.client->send({}, {});
  EXPECT_EQ(number_of(pair.receive(*pair.client)), 1U);
  EXPECT_EQ(await_failure(*pair.client).cause(), Cause::Disconnected);
}

TEST(KeyedDomain, RefusesARegionPastItsLimitAndTakesOneAgainWhenThereIsRoom) {
  const auto domain = std::make_shared<KeyedDomain>(2);
  const auto kept = domain->register_memory({});
  auto dropped = domain->register_memory({});
  EXPECT_THROW(domain->register_memory({}), std::bad_alloc);
  dropped.reset();
  EXPECT_NE(domain->register_memory({}), nullptr);
}

TEST(Transport, AnAddressOrAKindThatCannotBeIsUnavailable) {
  const auto connecting = [](const Endpoint& endpoint) {
    return failure_of([&] { connect(endpoint, token, base::after(hang_timeout)); });
  };
  EXPECT_EQ(failure_of([] { listen(TransportKind::Tcp, "no address"); }), Cause::Unavailable);
  EXPECT_EQ(failure_of([] { listen(TransportKind{}, "127.0.0.1"); }), Cause::Unavailable);
  EXPECT_EQ(connecting({TransportKind::Tcp, "", 1}), Cause::Unavailable);
  EXPECT_EQ(connecting({TransportKind::Shm, std::string(200, 'x'), 0}), Cause::Unavailable);
}

}  // namespace

INSTANTIATE_TEST_SUITE_P(Transport, OverSockets, testing::Values(shm_backend(), tcp_backend()),
                         backend_name);

}  // namespace rdmalib::test
