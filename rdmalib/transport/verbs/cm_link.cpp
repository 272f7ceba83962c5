#include "rdmalib/transport/verbs/cm_link.hpp"

#include <fmt/core.h>
#include <poll.h>
#include <unistd.h>

#include <cerrno>

#include "base/os/descriptor.hpp"
#include "base/text.hpp"

namespace rdmalib::verbs {
namespace {

Owned<rdma_event_channel> open_channel() {
  // Looking first keeps rdma-core from printing its own complaints.
  const std::string manager = std::filesystem::path("/") / rdma_cm_file;
  if (::access(manager.c_str(), R_OK | W_OK) != 0) {
    throw TransportError(
        Cause::Unavailable,
        fmt::format("cannot use rdma_cm: {}: {} (it needs an RDMA device and the kernel module "
                    "rdma_ucm)",
                    manager, base::errno_text(errno)));
  }
  prepare_process();
  Owned<rdma_event_channel> channel(rdma_create_event_channel());
  if (!channel && errno == ENODEV) {
    throw TransportError(Cause::Unavailable,
                         "cannot use verbs: rdma-core finds no RDMA device (see ibv_devices; the "
                         "transports shm and tcp need none)");
  }
  if (!channel) throw_cannot_create("an RDMA event channel");
  make_nonblocking(channel->fd);
  return channel;
}

CmEvent copy_of(const rdma_cm_event& event) {
  const rdma_conn_param& peer = event.param.conn;
  const base::Bytes data(static_cast<const std::byte*>(peer.private_data),
                         peer.private_data == nullptr ? 0 : peer.private_data_len);
  return {.type = event.event,
          .status = event.status,
          .id = event.id,
          .handshake = decode_handshake(data),
          .initiator_depth = peer.initiator_depth,
          .responder_resources = peer.responder_resources};
}

/// Whether this is a connection request that its sender has withdrawn. Leaves errno alone.
bool is_abandoned(rdma_cm_id& id) {
  const int code = errno;
  ibv_qp_attr attributes{};
  attributes.qp_state = IBV_QPS_INIT;
  int mask = 0;
  const bool abandoned = rdma_init_qp_attr(&id, &attributes, &mask) != 0;
  errno = code;
  return abandoned;
}

}  // namespace

std::string describe(const CmEvent& event) {
  const char* name = rdma_event_str(event.type);
  if (event.status < 0) return fmt::format("{}, {}", name, base::errno_text(-event.status));
  return event.status == 0 ? name : fmt::format("{}, reason {}", name, event.status);
}

CmLink::CmLink() : channel_(open_channel()) {
  rdma_cm_id* id = nullptr;
  if (rdma_create_id(channel(), &id, nullptr, RDMA_PS_TCP) != 0) {
    throw_cannot_create("an RDMA connection id");
  }
  id_.reset(id);
}

CmLink::CmLink(Owned<rdma_cm_id> request) : channel_(open_channel()), id_(std::move(request)) {
  if (rdma_migrate_id(id(), channel()) != 0) {
    throw_error(Cause::Disconnected, "take over a connection request", errno);
  }
}

std::optional<CmEvent> CmLink::next_event(base::Deadline deadline) const {
  rdma_cm_event* event = nullptr;
  while (rdma_get_cm_event(channel(), &event) != 0) {
    if (errno != EAGAIN && errno != EINTR) {
      throw_error(Cause::Disconnected, "read an RDMA connection event", errno);
    }
    if (base::Clock::now() >= deadline || !base::wait_for(descriptor(), POLLIN, deadline))
      return std::nullopt;
  }
  const CmEvent copy = copy_of(*event);
  rdma_ack_cm_event(event);
  return copy;
}

ibv_qp* CmLink::create_queue_pair(ibv_pd* domain, ibv_qp_init_attr& request) {
  if (rdma_create_qp(id(), domain, &request) != 0) {
    if (is_abandoned(*id_)) throw TransportError(Cause::Disconnected, "the peer has given up");
    return nullptr;
  }
  // A kernel without this option keeps the route's own timeout.
  std::uint8_t timeout = ack_timeout;
  rdma_set_option(id(), RDMA_OPTION_ID, RDMA_OPTION_ID_ACK_TIMEOUT, &timeout, sizeof timeout);
  return id_->qp;
}

std::optional<TransportError> CmLink::consume_events() {
  try {
    while (const auto event = next_event(base::Deadline{})) {
      if (event->type == RDMA_CM_EVENT_ESTABLISHED || event->type == RDMA_CM_EVENT_ADDR_CHANGE) {
        continue;
      }
      if (event->type == RDMA_CM_EVENT_DISCONNECTED) return peer_gone();
      return TransportError(Cause::Disconnected,
                            fmt::format("the connection was lost ({})", describe(*event)));
    }
  } catch (const TransportError& error) {
    return error;
  }
  return std::nullopt;
}

rdma_conn_param parameters(const Offer& offer, const HandshakeBytes& handshake) {
  rdma_conn_param parameters{};
  parameters.private_data = handshake.data();
  parameters.private_data_len = sizeof handshake;
  parameters.responder_resources = offer.reads_answered;
  parameters.initiator_depth = offer.reads_started;
  parameters.retry_count = retry_count;
  parameters.rnr_retry_count = 0;  // Credits rule out a missing receive, so one is an error.
  return parameters;
}

}  // namespace rdmalib::verbs
