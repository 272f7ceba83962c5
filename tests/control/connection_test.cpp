#include <fcntl.h>
#include <poll.h>
#include <sys/resource.h>
#include <unistd.h>

#include <random>
#include <thread>

#include "common/control/frame.hpp"
#include "common/control/server.hpp"
#include "common/control/sockets.hpp"
#include "tests/control/loop_helpers.hpp"

namespace rfaas::control::test {
namespace {

struct Echo {
  static constexpr wire::MessageType type{90};
  using Reply = Echo;
  wire::Blob bytes{};
  static auto fields(auto& self, auto&& visit) { return visit(self.bytes); }
};

template <std::uint16_t Number>
struct Plain {
  static constexpr wire::MessageType type{Number};
  using Reply = wire::Done;
  static auto fields(auto& /*self*/, auto&& visit) { return visit(); }
};
using NeverAnswered = Plain<91>;
using Unknown = Plain<92>;

wire::Blob random_bytes(std::size_t size) {
  std::mt19937 random(static_cast<unsigned>(size));
  wire::Blob bytes(size);
  for (std::byte& byte : bytes) byte = static_cast<std::byte>(random());
  return bytes;
}

wire::Blob hello(std::uint16_t version) {
  wire::Blob bytes;
  append_frame(bytes, {Hello::type}, wire::encode(Hello{version, 100ms}));
  return bytes;
}

bool was_closed(int socket) { return base::wait_for(socket, POLLRDHUP, base::Clock::now()); }

class Connection : public testing::Test {
 protected:
  void serve(const std::string& host = "127.0.0.1", ServerLimits limits = {},
             std::uint16_t port = 0) {
    const auto secret_of = [this](const std::string& identity) {
      return identity == key.identity ? std::optional(key.secret) : std::nullopt;
    };
    server = std::make_unique<Server>(
        loop, Address{host, port},
        ServerHandlers{secret_of, [this](std::unique_ptr<Peer> peer) { adopt(std::move(peer)); }},
        limits);
  }

  void adopt(std::unique_ptr<Peer> peer) {
    peer->set_handlers({[self = peer.get()](const Message& message) {
                          if (message.is<Echo>()) {
                            self->reply(message.request, message.as<Echo>());
                          } else if (!message.is<NeverAnswered>()) {
                            message.refuse();
                          }
                        },
                        record_end()});
    accepted.push_back(std::move(peer));
  }

  std::function<void(const Error&)> record_end() {
    return [this](const Error& error) { ends.push_back(error); };
  }

  std::unique_ptr<Peer> dial(std::chrono::milliseconds timeout = 60s) {
    return Peer::dial(loop, server->address().host, server->address().port, key, timeout, {});
  }

  bool echoes(Peer& peer, std::size_t size = 8) {
    const Echo echo{random_bytes(size)};
    const auto answer = await(loop, peer, echo);
    if (const auto* error = std::get_if<Error>(&answer)) throw Error(*error);
    return std::get<Echo>(answer).bytes == echo.bytes;
  }

  [[nodiscard]] base::Descriptor connect_bare() const {
    const SocketAddress address = resolve(server->address()).at(0);
    base::Descriptor socket(::socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0));
    if (::connect(socket.get(), address.get(), address.size) != 0) base::throw_errno("connect");
    return socket;
  }

  /// A peer whose other end is `far_end`, which has said `bytes` and says no more.
  std::unique_ptr<Peer> scripted(const wire::Blob& bytes, std::chrono::milliseconds timeout = 60s) {
    auto [ours, theirs] = base::socket_pair(SOCK_STREAM);
    far_end = std::move(theirs);
    EXPECT_EQ(::write(far_end.get(), bytes.data(), bytes.size()), std::ssize(bytes));
    return Peer::to_child(loop, std::move(ours), timeout, {nullptr, record_end()});
  }

  void let_pass(std::chrono::milliseconds time) {
    run_until(loop, [end = base::after(time)] { return base::Clock::now() > end; });
  }

  EventLoop loop;
  Credential key{"alice:1", {std::byte{7}}};
  std::unique_ptr<Server> server;
  std::vector<std::unique_ptr<Peer>> accepted;
  std::vector<Error> ends;
  base::Descriptor far_end;
};

TEST_F(Connection, CarriesMessagesOfEverySizeUpToTheLimit) {
  serve();
  const auto peer = dial();
  for (const std::size_t size : {0UL, 1UL, 16'384UL, 65'536UL, wire::max_frame_size - 4}) {
    EXPECT_TRUE(echoes(*peer, size)) << size;
  }
  EXPECT_TRUE(is_error(await(loop, *peer, Echo{wire::Blob(wire::max_frame_size)}),
                       ErrorCode::InvalidArgument, "the limit is 4 MiB"));
  EXPECT_TRUE(echoes(*peer));
}

TEST_F(Connection, TellsTheServerWhoCalledAndWhere) {
  serve();
  ASSERT_TRUE(echoes(*dial(1'000'000h)));
  EXPECT_EQ(accepted.at(0)->tenant(), "alice");
  EXPECT_FALSE(accepted[0]->is_owner());
  EXPECT_EQ(accepted[0]->local_address(), "127.0.0.1");
  EXPECT_EQ(accepted[0]->timeout(), max_peer_timeout);
}

TEST_F(Connection, AnswersPipelinedRequestsEachWithItsOwnReply) {
  serve();
  const auto peer = dial();
  std::size_t right = 0;
  for (std::size_t size = 0; size < 1000; ++size) {
    peer->ask(Echo{random_bytes(size)}, [&right, size](const Outcome<Echo>& answer) {
      if (std::get<Echo>(answer).bytes == random_bytes(size)) ++right;
    });
  }
  ASSERT_TRUE(echoes(*peer));
  EXPECT_EQ(right, 1000);
}

TEST_F(Connection, ResolvesHostNamesAndSpeaksIPv6) {
  serve();
  EXPECT_TRUE(echoes(*Peer::dial(loop, "localhost", server->address().port, key, 60s, {})));
  serve("::1");
  EXPECT_TRUE(echoes(*dial()));
  EXPECT_EQ(accepted.back()->remote_address(), "::1");
}

TEST_F(Connection, RefusesAWrongKeyAndAnUnknownNameAlike) {
  serve();
  for (const Credential& wrong : {Credential{key.identity}, Credential{"bob:1", key.secret}}) {
    const auto peer = Peer::dial(loop, "127.0.0.1", server->address().port, wrong, 60s, {});
    EXPECT_TRUE(is_error(await(loop, *peer, Echo{}), ErrorCode::AccessDenied, "refused the key"));
  }
  EXPECT_TRUE(accepted.empty());
  EXPECT_TRUE(echoes(*dial()));
}

TEST_F(Connection, SaysSoWhenNobodyListens) {
  serve();
  const auto peer = dial();
  server.reset();
  EXPECT_TRUE(is_error(await(loop, *peer, Echo{}), ErrorCode::Unreachable, "nobody listens"));
  EXPECT_TRUE(is_error(await(loop, *peer, Echo{}), ErrorCode::Unreachable, "nobody listens"));
}

TEST_F(Connection, BindsItsOldPortAtOnceButNotOneInUse) {
  serve();
  const std::uint16_t port = server->address().port;
  const auto peer = dial();
  ASSERT_TRUE(echoes(*peer));
  EXPECT_TRUE(
      throws([&] { serve("127.0.0.1", {}, port); }, ErrorCode::SystemError, "another port"));
  accepted.clear();
  server.reset();
  serve("127.0.0.1", {}, port);
  EXPECT_TRUE(echoes(*dial()));
}

TEST_F(Connection, FailsAnUnknownRequestAndIgnoresAnUnknownNotice) {
  serve();
  const auto peer = dial();
  peer->notify(Unknown{});
  EXPECT_TRUE(is_error(await(loop, *peer, Unknown{}), ErrorCode::ProtocolError, "type 92"));
  EXPECT_TRUE(echoes(*peer));
}

TEST_F(Connection, FailsPendingRequestsWithoutSigpipeWhenTheOtherEndGoes) {
  serve();
  const auto peer = dial();
  ASSERT_TRUE(echoes(*peer));
  accepted.clear();
  for (int i = 0; i < 10; ++i) peer->notify(Echo{wire::Blob(100'000)});
  EXPECT_TRUE(is_error(await(loop, *peer, NeverAnswered{}), ErrorCode::Unreachable, "lost the"));
}

TEST_F(Connection, RunsNoCallbackAfterOneHasDestroyedIt) {
  serve();
  auto peer = dial();
  int answers = 0;
  for (int i = 0; i < 3; ++i) {
    peer->ask(Echo{}, [&](const Outcome<Echo>& /*answer*/) {
      ++answers;
      peer.reset();
    });
  }
  run_until(loop, [this] { return !ends.empty(); });
  EXPECT_EQ(answers, 1);
}

TEST_F(Connection, NamesBothVersionsWhenTheyDiffer) {
  EXPECT_TRUE(is_error(await(loop, *scripted(hello(99)), Echo{}), ErrorCode::ProtocolError,
                       "version 99 of the protocol, and this program version 3"));
}

TEST_F(Connection, RefusesAFrameThatIsTooLargeFromItsHeader) {
  wire::Blob bytes = hello(wire::protocol_version);
  bytes.insert(bytes.end(), frame_header_size, std::byte{0xFF});
  EXPECT_TRUE(is_error(await(loop, *scripted(bytes), Echo{}), ErrorCode::ProtocolError, "limit"));
}

TEST_F(Connection, NoticesSilenceBeforeHelloAfterItAndInMidMessage) {
  wire::Blob half = hello(wire::protocol_version);
  half.resize(half.size() + 3);
  for (const wire::Blob& bytes : {wire::Blob{}, hello(wire::protocol_version), half}) {
    EXPECT_TRUE(is_error(await(loop, *scripted(bytes, 100ms), Echo{}), ErrorCode::Unreachable,
                         "silent for 100 ms"));
  }
}

TEST_F(Connection, OutlastsItsTimeoutWhenIdleOrWhenBothEndsWereBusy) {
  serve();
  const auto peer = dial(300ms);
  ASSERT_TRUE(echoes(*peer));
  let_pass(700ms);
  std::this_thread::sleep_for(400ms);
  EXPECT_TRUE(echoes(*peer));
  EXPECT_TRUE(ends.empty());
}

TEST_F(Connection, ClosesRatherThanQueueWithoutBound) {
  const auto peer = scripted({});
  const Echo large{wire::Blob(wire::max_frame_size - 4)};
  for (int i = 0; i < 20; ++i) peer->notify(large);
  EXPECT_LE(peer->backlog(), max_backlog + frame_header_size);
  run_until(loop, [this] { return !ends.empty(); });
  EXPECT_TRUE(is_error(ends[0], ErrorCode::Unreachable, "unread"));
}

TEST_F(Connection, DropsGarbageAndSilentStrangersAndServesOn) {
  serve("127.0.0.1", {.handshake_timeout = 500ms});
  const std::array sockets{connect_bare(), connect_bare(), connect_bare()};
  ASSERT_EQ(::write(sockets[0].get(), random_bytes(999).data(), 999), 999);
  ASSERT_EQ(::write(sockets[1].get(), "\x16\x03\x01\x01", 4), 4);
  for (const auto& socket : sockets) run_until(loop, [&] { return was_closed(socket.get()); });
  EXPECT_TRUE(echoes(*dial()));
}

TEST_F(Connection, LetsAClientInWhileStrangersHoldEveryPlace) {
  serve("127.0.0.1", {.max_strangers = 4, .handshake_timeout = 1h});
  std::vector<base::Descriptor> strangers(6);
  for (auto& socket : strangers) socket = connect_bare();
  EXPECT_TRUE(echoes(*dial()));
  EXPECT_TRUE(was_closed(strangers[0].get()));
}

TEST_F(Connection, RestsWhileOutOfDescriptorsAndThenServes) {
  serve();
  ASSERT_TRUE(echoes(*dial()));
  run_until(loop, [this] { return !ends.empty(); });
  const base::Descriptor waiting = connect_bare();
  rlimit usual{};
  ASSERT_EQ(::getrlimit(RLIMIT_NOFILE, &usual), 0);
  // Sanitizers need descriptors of their own, so there is room for exactly none only while the
  // loop runs undisturbed.
  const rlimit none{0, usual.rlim_max};
  Timer restore(loop);
  restore.at(base::after(300ms), [&] {
    ::setrlimit(RLIMIT_NOFILE, &usual);
    loop.stop();
  });
  const std::clock_t start = std::clock();
  ASSERT_EQ(::setrlimit(RLIMIT_NOFILE, &none), 0);
  loop.run();
  EXPECT_LT(std::clock() - start, CLOCKS_PER_SEC / 10);
  EXPECT_TRUE(echoes(*dial()));
}

TEST(Frames, DecodeAlikeHoweverTheBytesAreCut) {
  wire::Blob stream;
  for (std::size_t i = 0; i < 200; ++i)
    append_frame(stream, {Echo::type, true, i}, random_bytes(i));
  std::mt19937 random(1);
  FrameDecoder decoder;
  std::size_t decoded = 0;
  for (base::Bytes rest = stream; !rest.empty();) {
    base::Bytes piece = rest.first(std::min<std::size_t>(1 + random() % 40, rest.size()));
    rest = rest.subspan(piece.size());
    while (const auto frame = decoder.next(piece)) {
      EXPECT_EQ(frame->message.request, decoded);
      EXPECT_EQ(frame->message.body, random_bytes(decoded++));
    }
  }
  EXPECT_EQ(decoded, 200);
}

TEST(Loops, RunAgainAfterTheyWereStopped) {
  EventLoop loop;
  int runs = 0;
  for (int i = 0; i < 3; ++i) {
    loop.post([&] {
      ++runs;
      loop.stop();
    });
    loop.run();
  }
  EXPECT_EQ(runs, 3);
}

TEST(Timers, NeverRunACallbackThatWasCancelledAfterItFellDue) {
  EventLoop loop;
  Timer first(loop);
  Timer second(loop);
  bool ran = false;
  const auto now = base::Clock::now();
  first.at(now - 2ms, [&] { second.at(now, [&loop] { loop.stop(); }); });
  second.at(now - 1ms, [&ran] { ran = true; });
  loop.run();
  EXPECT_FALSE(ran);
}

}  // namespace
}  // namespace rfaas::control::test
