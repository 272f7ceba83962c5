#pragma once

#include "rdmalib/transport/fabric/inbox.hpp"
#include "rdmalib/transport/fabric/send_queue.hpp"
#include "tests/transport/conformance.hpp"

namespace rdmalib::test {

inline constexpr const char* loopback_ip = "127.0.0.1";

inline std::unique_ptr<Listener> fabric_listener(const FabricChoice& choice) {
  return listen(TransportKind::Fabric, loopback_ip, choice);
}

inline fabric::Port open_port(const FabricChoice& choice) {
  return fabric::Port(fabric::FabricDomain::of(fabric::choose_provider(choice, loopback_ip)));
}

}  // namespace rdmalib::test
