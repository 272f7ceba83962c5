#pragma once

#include "rdmalib/transport/tcp/tcp.hpp"
#include "rdmalib/transport/verbs/cm_link.hpp"
#include "rdmalib/transport/verbs/verbs_connection.hpp"
#include "tests/transport/conformance.hpp"
#include "tests/verbs/strict_card.hpp"

namespace rdmalib::verbs::test {

using namespace rdmalib::test;

inline std::unique_ptr<Listener> open_listener(const Settings& settings = {}) {
  return rdmalib::listen(TransportKind::Verbs, rdma_address(), {.settings = settings});
}

inline const CmLink& cm_link(const QueuePair& pair) {
  return dynamic_cast<const CmLink&>(pair.link());
}

inline const QueuePair& internals(const Connection& end) {
  return dynamic_cast<const VerbsConnection&>(end).pair();
}

/// A connection on a strict card.
struct Rig {
  explicit Rig(const Profile& profile = {}, const Settings& settings = {})
      : card(profile), pair(*open_listener(settings), {.settings = settings}) {}

  [[nodiscard]] Connection& client() const { return *pair.client; }
  [[nodiscard]] Connection& server() const { return *pair.server; }

  /// A signalled write of 8 staged bytes to the server's ring, for a test to change and post.
  ibv_send_wr raw_write() {
    const PinnedSlots& from = internals(client()).staging();
    const PinnedSlots& to = internals(server()).ring();
    entries.fill({base::address_of(from.data()), 8, from.keys().lkey});
    ibv_send_wr request{};
    request.sg_list = entries.data();
    request.num_sge = 1;
    request.opcode = IBV_WR_RDMA_WRITE;
    request.send_flags = IBV_SEND_SIGNALED;
    request.wr.rdma = {.remote_addr = base::address_of(to.data()), .rkey = to.keys().rkey};
    return request;
  }

  /// Behind the back of the client's connection.
  int post(ibv_send_wr request) const {
    ibv_send_wr* refused = nullptr;
    return ibv_post_send(internals(client()).get(), &request, &refused);
  }

  StrictCard card;
  Pair pair;
  std::array<ibv_sge, 2> entries{};
};

/// A link with a route to the endpoint.
inline std::unique_ptr<CmLink> resolved_link(const Endpoint& endpoint) {
  constexpr int timeout_ms = 60000;
  auto link = std::make_unique<CmLink>();
  SocketAddress address = tcp::ip_address(endpoint.address, endpoint.port);
  EXPECT_EQ(rdma_resolve_addr(link->id(), nullptr, address.get(), timeout_ms), 0);
  EXPECT_EQ(link->next_event(base::after(hang_timeout)).value().type, RDMA_CM_EVENT_ADDR_RESOLVED);
  EXPECT_EQ(rdma_resolve_route(link->id(), timeout_ms), 0);
  EXPECT_EQ(link->next_event(base::after(hang_timeout)).value().type, RDMA_CM_EVENT_ROUTE_RESOLVED);
  return link;
}

}  // namespace rdmalib::verbs::test
