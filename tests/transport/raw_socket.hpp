#pragma once

#include "rdmalib/transport/shm/shm.hpp"
#include "rdmalib/transport/tcp/tcp.hpp"

namespace rdmalib::test {

/// A socket that is connected to a shm or tcp listener and has said nothing.
inline base::Descriptor raw_socket(const Endpoint& endpoint) {
  const bool local = endpoint.kind == TransportKind::Shm;
  const SocketAddress address = local ? shm::abstract_address(endpoint.address)
                                      : tcp::ip_address(endpoint.address, endpoint.port);
  const int type = (local ? SOCK_SEQPACKET : SOCK_STREAM) | SOCK_CLOEXEC;
  base::Descriptor socket =
      base::own(::socket(address.storage.ss_family, type, 0), "create a socket");
  if (::connect(socket.get(), address.get(), address.size) != 0) base::throw_errno("connect");
  return socket;
}

}  // namespace rdmalib::test
