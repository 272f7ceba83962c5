#pragma once

#include <map>

#include "server/executor_manager/node.hpp"

namespace rfaas::node {

/// Takes over the requests that are no part of the node protocol, from the key's owner only.
struct OwnerHandlers {
  /// As PeerHandlers::on_message. The peer lasts until `on_closed` has run for it.
  std::function<void(control::Peer&, const control::Message&)> on_message{};
  std::function<void(control::Peer&)> on_closed{};
};

/// Answers a node's clients, and takes back what a client held when it goes.
class Service {
 public:
  Service(control::EventLoop& loop, Node& node, const control::Keyring* keys);

  /// `on_gone` runs when its connection has ended.
  void serve(std::unique_ptr<control::Peer> peer, std::function<void()> on_gone = {});

  void extend(OwnerHandlers handlers) { owner_handlers_ = std::move(handlers); }

 private:
  void handle(const std::shared_ptr<ClientConnection>& client, const control::Message& message);
  void acquire(const std::shared_ptr<ClientConnection>& client, const control::Message& message);
  [[nodiscard]] ManagedExecutor* executor_of(const ClientConnection& client,
                                             const wire::Id& id) const;
  void stop_executor(ClientConnection& client, const control::Message& message);
  void release(ClientConnection& client, const control::Message& message);
  [[nodiscard]] Share& share_of(const ClientConnection& client, const wire::Id& id) const;

  void watch_for_revocation(ClientConnection& client);
  [[nodiscard]] bool is_admitted(const ClientConnection& client) const;
  void disconnect_client(ClientConnection& client);

  control::EventLoop& loop_;
  Node& node_;
  const control::Keyring* keys_;
  OwnerHandlers owner_handlers_;
  std::map<const ClientConnection*, std::shared_ptr<ClientConnection>> clients_;
};

}  // namespace rfaas::node
