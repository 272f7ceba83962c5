#pragma once

#include <optional>
#include <string>

#include "rdmalib/transport/verbs/handshake.hpp"
#include "rdmalib/transport/verbs/link.hpp"

namespace rdmalib::verbs {

/// A copy of an rdma_cm event, which has been acknowledged.
struct CmEvent {
  rdma_cm_event_type type{};
  int status = 0;
  rdma_cm_id* id = nullptr;  ///< A new one, which the reader must own, for a connection request.
  std::optional<Handshake> handshake;
  std::uint8_t initiator_depth = 0;      ///< The most reads that the peer will answer at once.
  std::uint8_t responder_resources = 0;  ///< The most reads that the peer will start at once.
};

/// The event's name, and its reason if it has one.
std::string describe(const CmEvent& event);

/// An rdma_cm id with an event channel of its own.
class CmLink final : public Link {
 public:
  CmLink();

  /// Moves the id of a connection request off its listener's channel.
  explicit CmLink(Owned<rdma_cm_id> request);

  [[nodiscard]] rdma_cm_id* id() const { return id_.get(); }
  [[nodiscard]] rdma_event_channel* channel() const { return channel_.get(); }

  /// Waits until the deadline at most. `Deadline{}` only looks.
  [[nodiscard]] std::optional<CmEvent> next_event(base::Deadline deadline) const;

  [[nodiscard]] ibv_context* context() const override { return id_->verbs; }
  [[nodiscard]] std::uint8_t port() const override { return id_->port_num; }
  ibv_qp* create_queue_pair(ibv_pd* domain, ibv_qp_init_attr& request) override;
  [[nodiscard]] int descriptor() const override { return channel_->fd; }
  std::optional<TransportError> consume_events() override;
  void on_early_packet() override { rdma_notify(id(), IBV_EVENT_COMM_EST); }
  void disconnect() override { rdma_disconnect(id()); }

 private:
  Owned<rdma_event_channel> channel_;
  Owned<rdma_cm_id> id_;
};

/// For rdma_connect or rdma_accept. The result points at `handshake`.
rdma_conn_param parameters(const Offer& offer, const HandshakeBytes& handshake);

}  // namespace rdmalib::verbs
