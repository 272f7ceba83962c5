#pragma once

#include <list>

#include "common/control/address.hpp"
#include "common/control/peer.hpp"
#include "common/control/tls.hpp"

namespace rfaas::control {

struct ServerHandlers {
  /// Usually Keyring::secret_of.
  SecretLookup secret_of;
  /// Gets each peer that has proved its key, ahead of its first message. Set its handlers here.
  std::function<void(std::unique_ptr<Peer>)> on_peer;
  /// Optional, for the log: why a connection was turned away. At most once a second.
  std::function<void(const Error&)> on_refused{};
};

/// On connections that have not proved a key yet. At the limit, or out of descriptors, the oldest
/// makes way for a newcomer, so that idle strangers cannot keep a client out.
struct ServerLimits {
  std::size_t max_strangers = 1024;
  std::chrono::milliseconds handshake_timeout{10'000};
};

/// Accepts control connections. The peers that it has handed over outlive it.
class Server {
 public:
  /// Port 0 picks a free one. Throws Error.
  Server(EventLoop& loop, const Address& address, ServerHandlers handlers,
         ServerLimits limits = {});

  /// The IP address and port at which it listens.
  [[nodiscard]] const Address& address() const { return address_; }

 private:
  struct UnauthenticatedPeer {
    std::unique_ptr<Peer> peer;
    base::Deadline arrived;
  };

  void accept_some();
  void admit(base::Descriptor socket);
  bool drop_oldest_stranger();
  void report(const Error& error);

  EventLoop& loop_;
  ServerHandlers handlers_;
  ServerLimits limits_;
  base::Descriptor socket_;
  Address address_;
  Watch watch_;
  Timer pause_;
  std::list<UnauthenticatedPeer> strangers_;
  base::Deadline next_report_;
};

/// A server holds a descriptor for each peer: raises the soft limit on them to the hard one.
void raise_descriptor_limit();

}  // namespace rfaas::control
