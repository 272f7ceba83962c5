#pragma once

#include <optional>

#include "base/os/descriptor.hpp"
#include "base/os/fork.hpp"
#include "rdmalib/transport/connection.hpp"

namespace rdmalib {

/// A connection that rests on a socket, and keeps its first error.
class SocketConnection : public Connection {
 protected:
  explicit SocketConnection(base::Descriptor socket) : socket_(std::move(socket)) {}

  [[nodiscard]] int socket() const { return socket_.get(); }

  /// Runs one operation, unless an earlier one has failed.
  template <class Operation>
  [[gnu::always_inline]] decltype(auto) guarded(Operation operation) {
    if (first_error_) [[unlikely]] {
      throw_first_error();
    }
    try {
      return operation();
    } catch (const TransportError& error) {
      first_error_ = error;
      hang_up();
      throw;
    }
  }

  /// Tells the peer that this is the end, even if a forked child still has the socket. In such a
  /// child it does nothing. The most derived class calls it from its destructor.
  void hang_up();

  [[noreturn]] static void throw_disconnected();

 private:
  virtual void before_hanging_up() = 0;
  [[noreturn]] void throw_first_error() const;

  std::optional<TransportError> first_error_;
  base::Descriptor socket_;
  base::ForkMark mark_;
};

/// The peer sent what no correct one would.
[[noreturn]] void throw_protocol_error(const std::string& what_it_did);

}  // namespace rdmalib
