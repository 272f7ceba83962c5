// How connections and registrations begin, fail and end on a real device.

#include <poll.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <future>

#include "rdmalib/out_of_memory.hpp"
#include "tests/verbs/rig.hpp"

namespace rdmalib::verbs::test {
namespace {

void expect_working(const Pair& pair) {
  pair.client->send(head_of(1), {});
  pair.server->send(head_of(2), {});
  EXPECT_EQ(number_of(pair.receive(*pair.server)), 1U);
  EXPECT_EQ(number_of(pair.receive(*pair.client)), 2U);
}

/// A listener that accepts in the background, and callers that say what a test tells them to.
class VerbsHandshake : public testing::Test {
 protected:
  CmEvent call(const HandshakeBytes& words) {
    VerbsConnection& caller =
        *callers_.emplace_back(std::make_unique<VerbsConnection>(resolved_link(door_->endpoint())));
    rdma_conn_param requested = parameters(caller.offer(), words);
    EXPECT_EQ(rdma_connect(cm_link(caller.pair()).id(), &requested), 0);
    return cm_link(caller.pair()).next_event(base::after(hang_timeout)).value();
  }

  void TearDown() override {
    const auto client = rdmalib::connect(door_->endpoint(), token, base::after(hang_timeout));
    const auto server = accepted_.get();
    client->send(head_of(1), {});
    eventually([&] { return !server->poll().empty(); });
  }

 private:
  StrictCard card_;
  std::unique_ptr<Listener> door_ = open_listener();
  std::vector<std::unique_ptr<VerbsConnection>> callers_;
  std::future<std::unique_ptr<Connection>> accepted_ = std::async(
      std::launch::async, [this] { return door_->accept(token, base::after(hang_timeout)); });
};

TEST_F(VerbsHandshake, AWrongTokenOrVersionLearnsTheVersionAndNoKey) {
  for (const Handshake& wrong :
       {Handshake{}, Handshake{.version = handshake_version + 1, .token = token}}) {
    const CmEvent answer = call(encode(wrong));
    EXPECT_EQ(answer.type, RDMA_CM_EVENT_REJECTED);
    EXPECT_EQ(encode(answer.handshake.value()), encode({}));
  }
}

TEST_F(VerbsHandshake, GarbageAndImpossibleTermsAreTurnedAway) {
  HandshakeBytes garbage{};
  fill(garbage, 1);
  for (const HandshakeBytes& words : {garbage, encode({.token = token})}) {
    const CmEvent answer = call(words);
    EXPECT_EQ(answer.type, RDMA_CM_EVENT_REJECTED);
    EXPECT_FALSE(answer.handshake);
  }
}

TEST_F(VerbsHandshake, ACallerThatNeverSaysHelloHoldsNobodyUp) {
  EXPECT_EQ(call(encode({.offer = {.max_transfer = 4096}, .token = token})).type,
            RDMA_CM_EVENT_ESTABLISHED);
}

TEST(VerbsDevices, AnAddressWithoutAnRdmaDeviceIsUnavailable) {
  for (const char* address : {"127.0.0.1", "not an address"}) {
    EXPECT_EQ(failure_of([&] { rdmalib::listen(TransportKind::Verbs, address); }),
              Cause::Unavailable);
  }
}

TEST(VerbsFailure, AnEndThatOnlyPollsSeesItsPeerGo) {
  Rig rig;
  rig.pair.server.reset();
  EXPECT_EQ(failure_of([&] { eventually([&] { return !rig.client().poll().empty(); }); }),
            Cause::Disconnected);
}

TEST(VerbsFailure, AnEventWakesAndEndsItsOwnConnectionAndNoOther) {
  for (const ibv_event_type type : {IBV_EVENT_CQ_ERR, IBV_EVENT_QP_FATAL}) {
    const Rig rig({.scripted_events = true});
    const Pair other(*open_listener());
    const QueuePair& victim = internals(rig.client());
    ibv_async_event event{.element = {.qp = victim.get()}, .event_type = type};
    if (type == IBV_EVENT_CQ_ERR) event.element.cq = victim.completions().get();
    rig.client().arm();
    StrictCard::raise({.element = {.port_num = 1}, .event_type = IBV_EVENT_PORT_ERR});
    StrictCard::raise(event);
    EXPECT_TRUE(base::wait_for(rig.client().wake_descriptor(), POLLIN, base::after(hang_timeout)));
    const std::string message = await_failure(rig.client()).what();
    EXPECT_TRUE(message.ends_with(ibv_event_type_str(type))) << message;
    expect_working(other);
  }
}

// The kernel lets one file wake only 500 epoll sets that are watched in turn.
TEST(VerbsFailure, NoConnectionWatchesTheDevicesOwnDescriptor) {
  const Rig rig;
  const int shared = internals(rig.client()).device().context()->async_fd;
  EXPECT_EQ(::epoll_ctl(rig.client().wake_descriptor(), EPOLL_CTL_DEL, shared, nullptr), -1);
  EXPECT_EQ(errno, ENOENT);
}

TEST(VerbsFailure, ADeviceThatFailsEndsEverySleep) {
  const Rig rig({.scripted_events = true});
  StrictCard::raise({.element = {}, .event_type = IBV_EVENT_DEVICE_FATAL});
  for (Connection* end : {&rig.client(), &rig.server()}) {
    end->sleep(base::never);
    EXPECT_EQ(failure_of([&] { end->poll(); }), Cause::Disconnected);
  }
}

TEST(VerbsFailure, AMessageOfAnImpossibleSizeIsNeverDelivered) {
  for (const std::size_t size : {head_size - 1, max_message_size + 1}) {
    Rig rig;
    ibv_send_wr request = rig.raw_write();
    request.opcode = IBV_WR_RDMA_WRITE_WITH_IMM;
    request.imm_data = htobe32(static_cast<std::uint32_t>(size));
    ASSERT_EQ(rig.post(request), 0);
    EXPECT_EQ(failure_of([&] { eventually([&] { return !rig.server().poll().empty(); }); }),
              Cause::Protocol);
  }
}

TEST(VerbsFailure, SendingWithoutCreditsFailsInsteadOfStalling) {
  const Rig rig;
  EXPECT_EQ(rig.pair.client_failure([&] {
    for (std::size_t i = 0; i <= wanted_receive_depth; ++i) rig.client().send({}, {});
  }),
            Cause::Protocol);
}

TEST(VerbsKeys, TheRingsKeyDoesNotReachTheStaging) {
  const Rig rig;
  const QueuePair& server = internals(rig.server());
  const Buffer from(rig.client(), 8, 1);
  const RemoteAddress staging{base::address_of(server.staging().data()), server.ring().keys().rkey};
  EXPECT_EQ(rig.pair.client_failure([&] { rig.client().write(from.whole(), staging, nullptr); }),
            Cause::AccessDenied);
  EXPECT_EQ(base::load<std::uint64_t>(server.staging().data()), 0U);
}

TEST(VerbsKeys, TheDeviceGuardsARegionWhateverTheKeySaysOfItsEnd) {
  const Rig rig;
  const Buffer from(rig.client(), 101, 1);
  const Buffer to(rig.server(), 100, 2);
  RemoteAddress start = rig.pair.share(rig.server(), to);
  start.key = device_key(start);
  EXPECT_EQ(rig.pair.client_failure([&] { rig.client().write(from.whole(), start, nullptr); }),
            Cause::AccessDenied);
  EXPECT_TRUE(to.unchanged());
}

TEST(VerbsMemory, ReadOnlyPagesAndUnalignedRangesAreSentInPlace) {
  const Rig rig;
  const base::Mapping pages = base::Mapping::anonymous(2 * base::page_size());
  fill(pages.bytes(), 1);
  ASSERT_EQ(::mprotect(pages.data(), pages.size(), PROT_READ), 0);
  std::array<std::byte, 1001> stack{};
  fill(stack, 2);
  for (const base::MutableBytes bytes : {pages.bytes().subspan(base::page_size() - 333, 777),
                                         base::MutableBytes(stack).subspan(1)}) {
    const auto region = rig.client().domain().register_memory({bytes, Access::LocalRead});
    ASSERT_NE(region, nullptr);
    const Piece piece{bytes.data(), bytes.size(), region.get()};
    rig.pair.finish(rig.client(), rig.client().send({&piece, 1}));
    EXPECT_TRUE(same(rig.pair.receive(rig.server()), bytes));
  }
  EXPECT_EQ(rig.client().domain().register_memory({pages.bytes(), default_access}), nullptr);
  EXPECT_NE(rig.client().domain().register_memory({}), nullptr);
}

TEST(VerbsFork, AChildThatDestroysItsCopiesLeavesTheParentsAlone) {
  auto door = open_listener();
  Pair pair(*door);
  const Buffer from(*pair.client, 1000, 1);
  Buffer to(*pair.server, 1000, 2);
  const RemoteAddress start = pair.share(*pair.server, to);
  const std::string address = rdma_address();
  const pid_t child = ::fork();
  if (child == 0) {
    to.region.reset();
    pair.client.reset();
    pair.server.reset();
    door.reset();
    const auto failure = failure_of([&] { rdmalib::listen(TransportKind::Verbs, address); });
    ::_exit(failure == Cause::Unavailable ? 0 : 1);
  }
  int status = -1;
  ASSERT_EQ(::waitpid(child, &status, 0), child);
  EXPECT_EQ(status, 0);
  pair.finish(*pair.client, pair.client->write(from.whole(), start, nullptr));
  expect_working(pair);
  EXPECT_TRUE(same(to.bytes, from.bytes));
  expect_working(Pair(*door));
}

std::string out_of_memory_message(const std::function<void()>& action) {
  try {
    action();
    return "nothing was thrown";
  } catch (const OutOfMemory& error) {
    return error.what();
  }
}

void limit_locked_memory(rlim_t size) {
  const rlimit limit{size, size};
  ASSERT_EQ(::setrlimit(RLIMIT_MEMLOCK, &limit), 0);
}

void run_into_the_locked_memory_limit() {
  constexpr uid_t nobody = 65534;
  limit_locked_memory(2 << 20);
  ASSERT_TRUE(::geteuid() != 0 || ::setuid(nobody) == 0);
  const auto door = open_listener();
  const Pair pair(*door);
  EXPECT_EQ(out_of_memory_message([&] { const Buffer large(*pair.client, 3 << 20, 1); }),
            "cannot pin 3 MiB: the locked-memory limit is 2 MiB (raise it with ulimit -l)");
  const Buffer rest(*pair.client, 600 << 10, 1);
  const auto connect_again = [&] {
    rdmalib::connect(door->endpoint(), token, base::after(hang_timeout));
  };
  EXPECT_NE(out_of_memory_message(connect_again).find("limit is 2 MiB"), std::string::npos);
  limit_locked_memory(0);
  EXPECT_NE(out_of_memory_message(connect_again).find("limit is 0 B"), std::string::npos);
  expect_working(pair);
}

/// A fresh process hides the reports of its failures, so they are repeated on stderr.
[[noreturn]] void exit_with_result() {
  const auto& result = *testing::UnitTest::GetInstance()->current_test_info()->result();
  for (int i = 0; i < result.total_part_count(); ++i) std::cerr << result.GetTestPartResult(i);
  ::_exit(result.Failed() ? 1 : 0);
}

TEST(VerbsMemory, AnOrdinaryUserIsToldOfTheLockedMemoryLimitAndCarriesOn) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");  // Runs it in a fresh process.
  EXPECT_EXIT((run_into_the_locked_memory_limit(), exit_with_result()), testing::ExitedWithCode(0),
              "");
}

}  // namespace
}  // namespace rdmalib::verbs::test
