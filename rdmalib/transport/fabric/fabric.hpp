#pragma once

#include <vector>

#include "rdmalib/transport/transport.hpp"

/// The transport on libfabric's reliable datagram endpoints. docs/transports.md has its formats.
/// Each of these loads libfabric, which is slow, and throws TransportError if it cannot.
namespace rdmalib::fabric {

/// A domain of this machine that the transport can use.
struct Device {
  std::string provider;
  std::string domain;
  std::string ip_address;  ///< Empty unless the provider addresses by IP.
};

/// In libfabric's order of preference. An empty field of `choice` allows any. If there is none, it
/// throws with what there is instead.
std::vector<Device> devices(const FabricChoice& choice = {});

std::unique_ptr<Listener> listen(const std::string& address, const FabricChoice& choice);
std::unique_ptr<Connection> connect(const Endpoint& endpoint, const Token& token, Deadline deadline,
                                    const std::string& source_address, const FabricChoice& choice);

}  // namespace rdmalib::fabric
