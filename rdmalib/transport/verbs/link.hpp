#pragma once

#include <sys/socket.h>

#include <optional>
#include <string>

#include "rdmalib/transport/verbs/handles.hpp"
#include "rdmalib/transport/verbs/handshake.hpp"

namespace rdmalib::verbs {

/// A copy of an rdma_cm event, which has been acknowledged.
struct LinkEvent {
  rdma_cm_event_type type{};
  int status = 0;
  rdma_cm_id* id = nullptr;  ///< A new one, which the reader must own, for a connection request.
  std::optional<Handshake> handshake;
  std::uint8_t initiator_depth = 0;      ///< The most reads that the peer will answer at once.
  std::uint8_t responder_resources = 0;  ///< The most reads that the peer will start at once.
};

/// The event's name, and its reason if it has one.
std::string describe(const LinkEvent& event);

/// An rdma_cm id with an event channel of its own.
struct Link {
  static Link open();

  /// Moves the id of a connection request off its listener's channel.
  static Link adopt(Owned<rdma_cm_id> request);

  Owned<rdma_event_channel> channel;
  Owned<rdma_cm_id> id;
};

/// Waits until the deadline at most. `Deadline{}` only looks.
std::optional<LinkEvent> next_event(rdma_event_channel& channel, Deadline deadline);

/// A numeric IPv4 or IPv6 address with a port.
class SocketAddress {
 public:
  /// Throws Cause::Unavailable for anything else.
  SocketAddress(const std::string& ip_address, std::uint16_t port);

  [[nodiscard]] sockaddr* get() { return reinterpret_cast<sockaddr*>(&storage_); }
  [[nodiscard]] bool is_wildcard() const;

 private:
  sockaddr_storage storage_{};
};

}  // namespace rdmalib::verbs
