#pragma once

#include <optional>

#include "rdmalib/transport/settings.hpp"
#include "rdmalib/transport/verbs/backend.hpp"
#include "rdmalib/transport/verbs/handles.hpp"

namespace rdmalib::verbs {

/// 4.096 µs × 2^17 for each of eight tries: a transfer to a dead host fails after about 4 s.
inline constexpr std::uint8_t ack_timeout = 17;
inline constexpr std::uint8_t retry_count = 7;

/// On RoCE the default is DSCP 26 with ECN, which switches are commonly set up to keep lossless.
inline std::uint8_t traffic_class(const Settings& settings, const ibv_port_attr& port) {
  const unsigned usual = port.link_layer == IBV_LINK_LAYER_ETHERNET ? 106 : 0;
  return static_cast<std::uint8_t>(number_setting(settings, traffic_class_setting).value_or(usual));
}

/// What joins a queue pair to its peer, and hears when the peer has gone. It owns the queue pair.
class Link {
 public:
  Link() = default;
  Link(const Link&) = delete;
  Link& operator=(const Link&) = delete;
  virtual ~Link() = default;

  [[nodiscard]] virtual ibv_context* context() const = 0;
  [[nodiscard]] virtual std::uint8_t port() const = 0;

  /// One that is ready for receives to be posted. Null, with errno set, if the device refuses.
  /// Throws TransportError if asking for less would not help.
  virtual ibv_qp* create_queue_pair(ibv_pd* domain, ibv_qp_init_attr& request) = 0;

  /// Readable while `consume_events` has something to do. That returns the error if the connection
  /// has ended.
  [[nodiscard]] virtual int descriptor() const = 0;
  virtual std::optional<TransportError> consume_events() = 0;

  /// A packet has arrived before the peer's confirmation that the connection is established.
  virtual void on_early_packet() {}

  /// Tells the peer.
  virtual void disconnect() = 0;

 protected:
  static TransportError peer_gone() {
    return {Cause::Disconnected, "the peer closed the connection or died"};
  }
};

}  // namespace rdmalib::verbs
