#include "rdmalib/transport/verbs/verbs.hpp"

#include <unistd.h>

#include "rdmalib/transport/verbs/backend.hpp"
#include "rdmalib/transport/verbs/handles.hpp"

namespace rdmalib::verbs {
namespace {

bool has_rdma_cm() {
  return ::access((std::filesystem::path("/") / rdma_cm_file).c_str(), R_OK | W_OK) == 0;
}

Card card_for(const TransportOptions& options, const std::string& address) {
  if (options.card) return *options.card;
  Cards cards = local_cards(options.settings, address);
  std::erase_if(cards, [](const Card& card) { return card.transport != TransportKind::Verbs; });
  if (const Cards best = fastest_cards(cards); !best.empty()) return best.front();
  throw TransportError(
      Cause::Unavailable,
      "cannot use verbs: this machine has no usable RDMA device (rfaas doctor says "
      "why; the transports shm and tcp need none)");
}

std::unique_ptr<Listener> listen_on_card(const std::string& address,
                                         const TransportOptions& options) {
  if (options.card ? options.card->by_ip : has_rdma_cm() && !rules_out_rdma_cm(options.settings)) {
    return listen_through_cm(options.card ? options.card->ip_address : address);
  }
  return listen_directly(address, card_for(options, address), options.settings);
}

std::unique_ptr<Connection> connect_on_card(const Endpoint& endpoint, const Token& token,
                                            base::Deadline deadline,
                                            const TransportOptions& options) {
  if (endpoint.tcp) {
    return connect_directly(endpoint, token, deadline, card_for(options, options.source_address),
                            options);
  }
  return connect_through_cm(endpoint, token, deadline,
                            options.card ? options.card->ip_address : options.source_address,
                            options.settings);
}

/// Has rdma-core find and open the devices, which it then keeps.
Prepared open_devices(const Settings& /*settings*/) {
  if (!has_rdma_cm()) return nullptr;
  prepare_process();
  if (ibv_context** devices = rdma_get_devices(nullptr)) rdma_free_devices(devices);
  return nullptr;
}

}  // namespace

Driver driver() { return {listen_on_card, connect_on_card, open_devices}; }

}  // namespace rdmalib::verbs
