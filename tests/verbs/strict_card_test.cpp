// Each check of the strict card can fire.

#include <future>

#include "tests/verbs/rig.hpp"

namespace rdmalib::verbs::test {
namespace {

void expect_fault(Fault fault) { EXPECT_EQ(StrictCard::take_faults(), std::set{fault}); }

void expect_refused(const Rig& rig, const ibv_send_wr& request, Fault fault) {
  EXPECT_EQ(rig.post(request), EINVAL);
  expect_fault(fault);
}

ibv_send_wr with_opcode(ibv_send_wr request, ibv_wr_opcode opcode) {
  request.opcode = opcode;
  return request;
}

TEST(StrictVerbsCard, CatchesBadScatterLists) {
  Rig rig({.max_inline = 64, .max_sge = 1, .max_msg_sz = 1024});
  ibv_send_wr request = rig.raw_write();
  rig.entries[0].length = 0;
  expect_refused(rig, request, Fault::EmptyScatterEntry);
  rig.entries[0].length = 1025;
  expect_refused(rig, request, Fault::MessageTooLarge);
  rig.entries[0].length = 65;
  request.send_flags |= IBV_SEND_INLINE;
  expect_refused(rig, request, Fault::InlineTooLarge);
  request = rig.raw_write();
  request.num_sge = 2;
  expect_refused(rig, request, Fault::TooManyScatterEntries);
  request = rig.raw_write();
  --rig.entries[0].addr;
  expect_refused(rig, request, Fault::UnregisteredBuffer);
}

TEST(StrictVerbsCard, CatchesWhatIwarpLacks) {
  Rig rig({.atomics = false, .iwarp = true});
  const ibv_send_wr request = rig.raw_write();
  expect_refused(rig, with_opcode(request, IBV_WR_RDMA_WRITE_WITH_IMM),
                 Fault::ImmediateUnsupported);
  expect_refused(rig, with_opcode(request, IBV_WR_ATOMIC_CMP_AND_SWP), Fault::AtomicUnsupported);
  expect_refused(rig, with_opcode(request, IBV_WR_RDMA_READ), Fault::ReadSinkNotRemotelyWritable);
  ibv_recv_wr receive{};
  ibv_recv_wr* refused = nullptr;
  EXPECT_EQ(ibv_post_recv(internals(rig.client()).get(), &receive, &refused), EINVAL);
  expect_fault(Fault::ReceiveWithoutBuffer);
}

TEST(StrictVerbsCard, CatchesAMisalignedAtomicAndAReceiveTooMany) {
  Rig rig;
  ibv_send_wr request = with_opcode(rig.raw_write(), IBV_WR_ATOMIC_FETCH_AND_ADD);
  request.wr.atomic.remote_addr += 4;
  expect_refused(rig, request, Fault::AtomicMisaligned);
  EXPECT_THROW(Inbox{internals(rig.client())}, TransportError);
  expect_fault(Fault::ReceiveQueueOverflow);
}

TEST(StrictVerbsCard, FreesSendSlotsOnlyForAPolledCompletion) {
  Rig rig({.max_send_wr = 8});
  ibv_send_wr request = rig.raw_write();
  request.send_flags = 0;
  for (int posted = 1; posted < 8; ++posted) ASSERT_EQ(rig.post(request), 0);  // After the hello.
  expect_fault(Fault::TooFewSignals);
  expect_refused(rig, request, Fault::SendQueueOverflow);
}

TEST(StrictVerbsCard, CatchesABufferThatChangesBeforeItsCompletionIsPolled) {
  const Rig rig;
  const Buffer from(rig.client(), 1000, 1);
  const Ticket ticket = rig.client().send(from.whole());
  eventually([&] { return !rig.server().poll().empty(); });
  from.bytes[500] ^= std::byte{1};
  rig.pair.finish(rig.client(), ticket);
  expect_fault(Fault::BufferChangedInFlight);
}

TEST(StrictVerbsCard, CatchesBadRegistrations) {
  const Rig rig;
  const Device& device = internals(rig.client()).device();
  std::vector<std::byte> bytes(8);
  EXPECT_THROW(std::ignore = device.pin(bytes, IBV_ACCESS_REMOTE_WRITE), TransportError);
  expect_fault(Fault::RemoteWriteWithoutLocalWrite);
  StrictCard::forget_fork_init();
  EXPECT_THROW(std::ignore = device.pin(bytes, 0), TransportError);
  expect_fault(Fault::RegisteredBeforeForkInit);
  ibv_fork_init();
}

TEST(StrictVerbsCard, CatchesBadConnectionParameters) {
  const StrictCard card({.max_rd_atom = 2});
  const auto listener = open_listener();
  const QueuePair pair(resolved_link(listener->endpoint()));
  const auto expect_refusal = [&](rdma_conn_param parameters, Fault fault) {
    EXPECT_EQ(rdma_connect(cm_link(pair).id(), &parameters), -1);
    expect_fault(fault);
  };
  expect_refusal({}, Fault::ConnectedWithoutReceives);
  const Inbox inbox(pair);
  rdma_conn_param parameters{};
  parameters.initiator_depth = 3;
  expect_refusal(parameters, Fault::ReadDepthTooLarge);
  parameters.private_data_len = 57;
  expect_refusal(parameters, Fault::PrivateDataTooLong);
  parameters.rnr_retry_count = 7;
  expect_refusal(parameters, Fault::ReceiveRetriesAllowed);
}

TEST(StrictVerbsCard, CatchesThePassiveSideSpeakingFirstAndLeavingWithoutDisconnecting) {
  const StrictCard card;
  const CmLink door;
  ASSERT_EQ(rdma_bind_addr(door.id(), tcp::ip_address(rdma_address(), 0).get()), 0);
  ASSERT_EQ(rdma_listen(door.id(), 1), 0);
  const Endpoint endpoint{TransportKind::Verbs, rdma_address(),
                          be16toh(rdma_get_src_port(door.id()))};
  auto client = std::async(std::launch::async, [&] {
    return failure_of([&] { rdmalib::connect(endpoint, token, base::after(hang_timeout)); });
  });
  {
    const CmEvent request = door.next_event(base::after(hang_timeout)).value();
    const QueuePair pair(std::make_unique<CmLink>(Owned<rdma_cm_id>(request.id)));
    const Inbox inbox(pair);
    rdma_conn_param parameters{};
    ASSERT_EQ(rdma_accept(cm_link(pair).id(), &parameters), 0);
    SendQueue sends(pair.get(), pair.shape());
    sends.add(IBV_WR_SEND, 0, 0);
    EXPECT_EQ(sends.flush(), EINVAL);
    expect_fault(Fault::PassiveSideSpokeFirst);
    EXPECT_EQ(client.get(), Cause::Protocol);  // That acceptance carried no handshake.
  }
  expect_fault(Fault::DestroyedWhileConnected);
}

TEST(StrictVerbsCard, CatchesAPathThatLacksThePeersLid) {
  Rig rig({.infiniband = true}, {{"verbs_connect", "direct"}});
  ibv_qp_attr attributes{};
  EXPECT_EQ(ibv_modify_qp(internals(rig.client()).get(), &attributes, IBV_QP_AV), EINVAL);
  expect_fault(Fault::WrongLid);
}

TEST(StrictVerbsCard, CatchesQueuesThatKeepTheirLocks) {
  const StrictCard card({.thread_domains = 1});
  const auto link = resolved_link(open_listener()->endpoint());
  const auto device = Device::of(link->context());
  const Owned<ibv_cq> queue(ibv_create_cq(link->context(), 16, nullptr, nullptr, 0));
  expect_fault(Fault::OutsideThreadDomain);
}

TEST(StrictVerbsCard, CatchesAnUndersizedCompletionQueueAndAWrongOrderOfTeardown) {
  const StrictCard card;
  const auto resolved = resolved_link(open_listener()->endpoint());
  const CmLink& link = *resolved;
  const auto device = Device::of(link.context());
  const Owned<ibv_cq> queue(ibv_create_cq(link.context(), 15, nullptr, nullptr, 0));
  ibv_qp_init_attr requested{};
  requested.send_cq = requested.recv_cq = queue.get();
  requested.qp_type = IBV_QPT_RC;
  requested.cap = {8, 8, 1, 1, 0};
  ASSERT_EQ(rdma_create_qp(link.id(), device->protection_domain(), &requested), 0);
  expect_fault(Fault::CompletionQueueTooSmall);
  EXPECT_NE(ibv_destroy_cq(queue.get()), 0);
  expect_fault(Fault::DestroyedOutOfOrder);
  EXPECT_NE(rdma_destroy_id(link.id()), 0);
  expect_fault(Fault::DestroyedOutOfOrder);
  EXPECT_NE(ibv_dealloc_pd(device->protection_domain()), 0);
  expect_fault(Fault::DestroyedOutOfOrder);
  StrictCard::look_for_leaks();
  expect_fault(Fault::Leaked);
  rdma_destroy_qp(link.id());
}

TEST(StrictVerbsCard, CatchesAnUnacknowledgedConnectionEvent) {
  const StrictCard card;
  const CmLink link;
  ASSERT_EQ(rdma_resolve_addr(link.id(), nullptr, tcp::ip_address(rdma_address(), 1).get(), 60000),
            0);
  rdma_cm_event* event = nullptr;
  eventually([&] { return rdma_get_cm_event(link.channel(), &event) == 0; });
  EXPECT_NE(rdma_destroy_id(link.id()), 0);
  expect_fault(Fault::UnacknowledgedEvent);
  rdma_ack_cm_event(event);
}

TEST(StrictVerbsCard, CatchesAnUnacknowledgedCompletionEvent) {
  const Rig rig;
  ibv_cq* queue = internals(rig.server()).completions().get();
  rig.server().arm();
  rig.client().send({}, {});
  void* user = nullptr;
  eventually([&] { return ibv_get_cq_event(queue->channel, &queue, &user) == 0; });
  EXPECT_NE(ibv_destroy_cq(queue), 0);
  expect_fault(Fault::UnacknowledgedEvent);
  ibv_ack_cq_events(queue, 1);
}

TEST(StrictVerbsCard, CatchesAnUnacknowledgedAsynchronousEvent) {
  const StrictCard card({.scripted_events = true});
  ibv_async_event event{.element = {.port_num = 1}, .event_type = IBV_EVENT_PORT_ACTIVE};
  StrictCard::raise(event);
  ASSERT_EQ(ibv_get_async_event(nullptr, &event), 0);
  StrictCard::look_for_leaks();
  EXPECT_TRUE(StrictCard::take_faults().contains(Fault::UnacknowledgedEvent));
  ibv_ack_async_event(&event);
}

}  // namespace
}  // namespace rdmalib::verbs::test
