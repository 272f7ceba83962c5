#include "rdmalib/transport/socket/socket_connection.hpp"

#include <sys/socket.h>

namespace rdmalib {

void SocketConnection::hang_up() {
  if (mark_.inherited()) return;
  before_hanging_up();
  ::shutdown(socket(), SHUT_RDWR);
}

void SocketConnection::throw_disconnected() {
  throw TransportError(TransportError::Cause::Disconnected,
                       "the peer has closed the connection or died");
}

void SocketConnection::throw_first_error() const { throw TransportError(first_error_.value()); }

void throw_protocol_error(const std::string& what_it_did) {
  throw TransportError(TransportError::Cause::Protocol, "the peer " + what_it_did);
}

}  // namespace rdmalib
