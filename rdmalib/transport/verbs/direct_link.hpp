#pragma once

#include "base/os/descriptor.hpp"
#include "rdmalib/transport/verbs/handshake.hpp"
#include "rdmalib/transport/verbs/link.hpp"

namespace rdmalib::verbs {

/// A port, and how packets are to leave it. Throws TransportError.
struct LocalPort {
  LocalPort(const Card& card, const Settings& settings);

  ibv_context* context;
  std::uint8_t number;
  std::uint8_t gid_index = 0;
  std::uint16_t partition_index = 0;
  std::uint8_t traffic_class = 0;
  std::uint8_t service_level = 0;
  PairAddress address;  ///< Without the fields that differ for each queue pair.
};

/// A link that takes its queue pair through the states by itself. The TCP socket on which the ends
/// met stays open, since nothing else would tell that the peer has closed or died.
class DirectLink final : public Link {
 public:
  DirectLink(const LocalPort& port, base::Descriptor socket);

  [[nodiscard]] const PairAddress& address() const { return port_.address; }

  /// Makes the queue pair ready to receive from the peer's and to send to it.
  void connect_to(const Offer& own, const Introduction& peer);

  [[nodiscard]] ibv_context* context() const override { return port_.context; }
  [[nodiscard]] std::uint8_t port() const override { return port_.number; }
  ibv_qp* create_queue_pair(ibv_pd* domain, ibv_qp_init_attr& request) override;
  [[nodiscard]] int descriptor() const override { return socket_.get(); }
  std::optional<TransportError> consume_events() override;
  void disconnect() override;

 private:
  [[nodiscard]] ibv_ah_attr path_to(const PairAddress& peer) const;
  void modify(ibv_qp_attr& attributes, int mask, std::string_view action);

  LocalPort port_;
  base::Descriptor socket_;
  Owned<ibv_qp> pair_;
};

}  // namespace rdmalib::verbs
