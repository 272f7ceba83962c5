#pragma once

#include "rdmalib/transport/fabric/inbox.hpp"
#include "rdmalib/transport/fabric/send_queue.hpp"
#include "tests/transport/conformance.hpp"

namespace rdmalib::test {

inline constexpr const char* loopback_ip = "127.0.0.1";

inline TransportOptions options_for(const fabric::Choice& choice) {
  return {.settings = complete_settings(
              {{"fabric_provider", choice.provider}, {"fabric_domain", choice.domain}})};
}

inline std::unique_ptr<Listener> fabric_listener(const fabric::Choice& choice) {
  return listen(TransportKind::Fabric, loopback_ip, options_for(choice));
}

inline fabric::PortAttachment open_port(const fabric::Choice& choice) {
  return fabric::PortAttachment::find(fabric::FabricDomain::of(choice, loopback_ip), {});
}

}  // namespace rdmalib::test
