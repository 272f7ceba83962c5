#pragma once

#include "rdmalib/transport/socket/handshake.hpp"

/// The transport for any network. docs/internals/transports.md has its formats.
namespace rdmalib::tcp {

/// Throws TransportError unless `address` is an IPv4 or IPv6 address.
SocketAddress ip_address(const std::string& address, std::uint16_t port);

std::uint16_t port_of(const SocketAddress& address);

/// A socket that listens at a free port of the IP `address`, and how to reach it.
std::pair<base::Descriptor, Endpoint> open_listener(TransportKind kind, const std::string& address);

/// A socket on which the listener has welcomed the token. Throws TransportError.
base::Descriptor dial_listener(const Endpoint& endpoint, const Token& token,
                               base::Deadline deadline, const std::string& source_address);

std::unique_ptr<Listener> listen(const std::string& address);

}  // namespace rdmalib::tcp
