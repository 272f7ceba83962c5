#pragma once

#include <vector>

#include "base/os/descriptor.hpp"
#include "base/os/socket_address.hpp"
#include "common/control/address.hpp"

namespace rfaas::control {

using base::SocketAddress;

/// The address, if its host is an IP address already. Never blocks.
std::vector<SocketAddress> resolve_numeric(const Address& address);

/// Asks the name service, and so may block. Throws Error with Unreachable and the bare reason.
std::vector<SocketAddress> resolve(const Address& address);

/// Non-blocking, with TCP_NODELAY. Empty, with errno set, if it cannot be made.
base::Descriptor tcp_socket(const SocketAddress& address);

/// The ends of a socket. IPv4 is never written as IPv6, and a Unix socket is at loopback.
Address local_end(int socket);
Address remote_end(int socket);

}  // namespace rfaas::control
