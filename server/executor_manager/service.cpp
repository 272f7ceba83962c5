#include "server/executor_manager/service.hpp"

#include <algorithm>

#include "common/program/log.hpp"

namespace rfaas::node {
namespace {

/// How often a connected tenant's key is looked up again.
constexpr std::chrono::seconds revocation_interval{2};

}  // namespace

Service::Service(control::EventLoop& loop, Node& node, const control::Keyring* keys)
    : loop_(loop), node_(node), keys_(keys) {
  node_.observe({.on_drain = [this](std::optional<std::chrono::milliseconds> grace) {
    if (!grace) return;
    for (const auto& [key, client] : clients_) client->peer->notify(wire::Draining{*grace});
  }});
}

void Service::serve(std::unique_ptr<control::Peer> peer, std::function<void()> on_gone) {
  const auto client = std::make_shared<ClientConnection>(loop_, std::move(peer));
  clients_.emplace(client.get(), client);
  client->peer->set_handlers(
      {[this, weak = std::weak_ptr(client)](const control::Message& message) {
         handle(weak.lock(), message);
       },
       [this, gone = client.get(), on_gone = std::move(on_gone)](const Error& error) {
         const bool held_shares = !node_.shares_of(*gone).empty();
         if (held_shares) log::info("{}; taking its cores back", error.what());
         disconnect_client(*gone);
         if (on_gone) on_gone();
       }});
  if (keys_ != nullptr && !client->peer->is_owner()) watch_for_revocation(*client);
}

void Service::handle(const std::shared_ptr<ClientConnection>& client,
                     const control::Message& message) {
  control::Peer& peer = *client->peer;
  if (message.is<wire::DescribeNode>()) {
    peer.reply(message.request, node_.info());
  } else if (message.is<wire::Acquire>()) {
    acquire(client, message);
  } else if (message.is<wire::ListFiles>()) {
    const auto list = message.as<wire::ListFiles>();
    peer.reply(message.request, share_of(*client, list.share).files().list(list));
  } else if (message.is<wire::FileBytes>()) {
    const auto piece = message.as<wire::FileBytes>();
    share_of(*client, piece.share).files().receive(piece.bytes);
    peer.reply(message.request, wire::Done{});
  } else if (message.is<wire::CallsFailed>()) {
    const auto notice = message.as<wire::CallsFailed>();
    Share* share = node_.find(notice.share);
    if (share != nullptr && share->belongs_to(*client)) share->note_failures(notice);
  } else if (message.is<wire::StartExecutor>()) {
    const auto order = message.as<wire::StartExecutor>();
    node_.refuse_if_draining();
    share_of(*client, order.share).start_executor(order, message.request);
  } else if (message.is<wire::StopExecutor>()) {
    stop_executor(*client, message);
  } else if (message.is<wire::WithdrawCalls>()) {
    const auto request = message.as<wire::WithdrawCalls>();
    if (ManagedExecutor* executor = executor_of(*client, request.executor))
      executor->withdraw(request);
  } else if (message.is<wire::ShrinkShare>()) {
    const auto order = message.as<wire::ShrinkShare>();
    share_of(*client, order.share).shrink(order);
    peer.reply(message.request, wire::Done{});
  } else if (message.is<wire::Release>()) {
    release(*client, message);
  } else if (peer.is_owner() && owner_handlers_.on_message) {
    owner_handlers_.on_message(peer, message);
  } else {
    message.refuse();
  }
}

void Service::acquire(const std::shared_ptr<ClientConnection>& client,
                      const control::Message& message) {
  const Share& share = node_.acquire(message.as<wire::Acquire>(), client);
  client->peer->reply(message.request, wire::Acquired{share.cores()});
}

ManagedExecutor* Service::executor_of(const ClientConnection& client, const wire::Id& id) const {
  for (Share* share : node_.shares_of(client)) {
    if (ManagedExecutor* executor = share->find_executor(id)) return executor;
  }
  return nullptr;
}

void Service::stop_executor(ClientConnection& client, const control::Message& message) {
  const auto order = message.as<wire::StopExecutor>();
  if (ManagedExecutor* executor = executor_of(client, order.executor)) {
    executor->stop(order, message.request);
  } else {
    client.peer->reply(message.request, wire::Done{});
  }
}

void Service::release(ClientConnection& client, const control::Message& message) {
  const auto order = message.as<wire::Release>();
  const Share* share = node_.find(order.share);
  if (share != nullptr && !share->is_claimed() && share->tenant() == client.peer->tenant()) {
    node_.cancel(order.share);
  } else if (share != nullptr) {
    share_of(client, order.share).end(wire::ExitReason::Stopped, order.grace, message.request);
    return;
  }
  const auto ended = std::ranges::find(client.ended_shares, order.share,
                                       [](const auto& record) { return record.first; });
  client.peer->reply(message.request, ended != client.ended_shares.end()
                                          ? wire::Released{ended->second}
                                          : wire::Released{});
}

Share& Service::share_of(const ClientConnection& client, const wire::Id& id) const {
  Share* share = node_.find(id);
  if (share == nullptr) throw Error(ErrorCode::LeaseEnded, "the node holds no such share");
  if (!share->belongs_to(client)) {
    throw Error(ErrorCode::AccessDenied, "the share belongs to someone else");
  }
  return *share;
}

void Service::watch_for_revocation(ClientConnection& client) {
  client.key_check.at(base::after(revocation_interval), [this, &client] {
    if (is_admitted(client)) {
      watch_for_revocation(client);
      return;
    }
    log::info("the key of {} was revoked; taking its cores back", client.peer->tenant());
    client.peer->notify(
        wire::Failure{ErrorCode::AccessDenied,
                      "the key of the tenant " + client.peer->tenant() + " was revoked"});
    disconnect_client(client);
  });
}

bool Service::is_admitted(const ClientConnection& client) const {
  try {
    return keys_->find_tenant(client.peer->identity()).has_value();
  } catch (const Error& error) {
    // A list that cannot be read for a moment must not end running work.
    log::warning("{}", error.what());
    return true;
  }
}

void Service::disconnect_client(ClientConnection& client) {
  if (client.peer->is_owner() && owner_handlers_.on_closed) owner_handlers_.on_closed(*client.peer);
  const std::vector<Share*> shares = node_.shares_of(client);
  clients_.erase(&client);
  for (Share* share : shares) share->end(wire::ExitReason::Stopped);
}

}  // namespace rfaas::node
