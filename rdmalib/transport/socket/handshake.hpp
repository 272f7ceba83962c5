#pragma once

#include <deque>
#include <vector>

#include "base/os/descriptor.hpp"
#include "base/os/socket_address.hpp"
#include "rdmalib/transport/socket/hello.hpp"

namespace rdmalib {

using base::SocketAddress;

/// Non-blocking, and closed on exec.
base::Descriptor open_socket(const SocketAddress& address, int type);

/// A listening socket. Puts the port that it got into `address`.
base::Descriptor listen_at(SocketAddress& address, int type);

/// Connects `socket`, presents the token with `descriptors`, and returns those that come with the
/// welcome. `name` is what errors call the listener.
std::vector<base::Descriptor> dial(int socket, const SocketAddress& address,
                                   const std::string& name, const Token& token,
                                   std::span<const int> descriptors, base::Deadline deadline);

/// Tells a caller that it is in. False if it has gone.
bool welcome(int socket, std::span<const int> descriptors);

/// Hears out all callers at once, and lets in those that have the token.
class SocketListener : public Listener {
 public:
  /// When one more calls, the one that has been silent for longest is dropped.
  static constexpr std::size_t max_strangers = 64;

  SocketListener(base::Descriptor socket, Endpoint endpoint)
      : socket_(std::move(socket)), endpoint_(std::move(endpoint)) {}

  [[nodiscard]] const Endpoint& endpoint() const final { return endpoint_; }
  std::unique_ptr<Connection> accept(const Token& token, base::Deadline deadline) final;

 private:
  struct PendingPeer {
    base::Descriptor socket;
    Hello hello{};
    std::size_t heard = 0;
    std::vector<base::Descriptor> descriptors{};
  };

  /// Makes the connection and welcomes a caller that had the token. Null if it has gone.
  virtual std::unique_ptr<Connection> admit(base::Descriptor socket,
                                            std::vector<base::Descriptor> descriptors) = 0;

  std::unique_ptr<Connection> accept_next(const Token& token, base::Deadline deadline);
  std::unique_ptr<Connection> read_hello(PendingPeer& caller, const Token& token);
  bool take_call();

  base::Descriptor socket_;
  Endpoint endpoint_;
  std::deque<PendingPeer> callers_;
  base::Deadline paused_until_;
};

}  // namespace rdmalib
