#include "common/control/peer.hpp"

#include "base/text.hpp"
#include "common/control/stream_peer.hpp"

namespace rfaas::control {

std::unique_ptr<Peer> Peer::dial(EventLoop& loop, const std::string& host, std::uint16_t port,
                                 const Credential& credential, std::chrono::milliseconds timeout,
                                 PeerHandlers handlers) {
  auto link = std::make_unique<StreamPeer>(loop, StreamPeer::Role::Caller,
                                           base::printable(base::format_address(host, port)),
                                           timeout, std::move(handlers));
  link->connect({host, port}, credential);
  return link;
}

std::unique_ptr<Peer> Peer::to_child(EventLoop& loop, base::Descriptor socket,
                                     std::chrono::milliseconds timeout, PeerHandlers handlers) {
  auto link = std::make_unique<StreamPeer>(
      loop, StreamPeer::Role::Caller, "the local executor manager", timeout, std::move(handlers));
  link->attach(std::make_unique<Stream>(std::move(socket)));
  return link;
}

std::unique_ptr<Peer> Peer::to_parent(EventLoop& loop, base::Descriptor socket,
                                      PeerHandlers handlers) {
  auto link = std::make_unique<StreamPeer>(loop, StreamPeer::Role::AnswererWithoutTimeout,
                                           "the client", max_peer_timeout, std::move(handlers));
  link->attach(std::make_unique<Stream>(std::move(socket)));
  return link;
}

}  // namespace rfaas::control
