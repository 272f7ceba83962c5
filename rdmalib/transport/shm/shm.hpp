#pragma once

#include "rdmalib/transport/socket/handshake.hpp"

/// The transport between processes of one host. docs/internals/transports.md has its formats.
namespace rdmalib::shm {

/// Throws TransportError for a name that is empty or too long.
SocketAddress abstract_address(const std::string& name);

std::unique_ptr<Listener> listen();

}  // namespace rdmalib::shm
