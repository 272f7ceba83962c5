#include "rfaaslib/graph/peer_links.hpp"

#include <fmt/core.h>

#include "base/os/descriptor.hpp"
#include "base/text.hpp"

namespace rfaas::detail {
namespace {

using rdmalib::TransportKind;

/// One as it seems best, one the other way round, and one by TCP.
constexpr unsigned most_link_attempts = 3;

/// A worker on the client's host may know no address of its own that other nodes can reach.
int fitness_to_listen(const WorkerRoute& route) {
  if (route.kind == TransportKind::Shm) return 0;
  return route.is_on_this_host ? 1 : 2;
}

std::optional<rdmalib::Card> card_of(const WorkerRoute& route, TransportKind kind) {
  return route.cards && route.kind == kind ? std::optional(route.cards->node) : std::nullopt;
}

}  // namespace

bool on_same_host(const WorkerRoute& one, const WorkerRoute& other) {
  return (one.is_on_this_host && other.is_on_this_host) || one.node == other.node;
}

PeerLinks::PeerLink PeerLinks::between(GraphWorker& one, GraphWorker& other) {
  std::unique_ptr<Pair>& pair = pairs_[key_of(one, other)];
  if (!pair) pair = std::make_unique<Pair>(Pair{.listener = &one, .dialler = &other});
  if (pair->link.id == wire::client_link) [[unlikely]] {
    open(*pair);
  }
  return pair->link;
}

void PeerLinks::choose_way(Pair& pair) const {
  const int advantage =
      fitness_to_listen(pair.listener->view.route) - fitness_to_listen(pair.dialler->view.route);
  if (advantage < 0 || (advantage == 0 && pair.failures == 1)) {
    std::swap(pair.listener, pair.dialler);
  }
  const WorkerRoute& listener = pair.listener->view.route;
  const WorkerRoute& dialler = pair.dialler->view.route;
  TransportKind& kind = pair.order.transport = listener.kind;
  if (wanted_ != Transport::Auto || kind == TransportKind::Shm) return;
  // A worker that the client reaches by shared memory has the client's cards.
  const bool has_same_cards = dialler.kind == kind || dialler.kind == TransportKind::Shm;
  if (pair.failures == 0 && listener.node == dialler.node) {
    kind = TransportKind::Shm;
  } else if (!has_same_cards || pair.failures + 1 == most_link_attempts) {
    kind = TransportKind::Tcp;
  }
}

void PeerLinks::open(Pair& pair) {
  if (pair.failures >= most_link_attempts) {
    const auto name = [](const GraphWorker& worker) {
      return fmt::format("worker {} on node {}", worker.index,
                         base::printable(worker.view.route.node));
    };
    throw Error(ErrorCode::TransportUnavailable,
                fmt::format("{} and {} cannot reach each other: {}", name(*pair.listener),
                            name(*pair.dialler), base::printable(pair.reason)));
  }
  const bool are_neighbours =
      pair.listener->view.route.executor == pair.dialler->view.route.executor;
  pair.order = {.link = ++last_id_, .timeout = link_timeout_};
  if (!are_neighbours) choose_way(pair);
  pair.link = {last_id_, !are_neighbours && pair.order.transport == TransportKind::Shm};
  by_id_[last_id_] = &pair;

  const auto announce = [&](GraphWorker& to, const GraphWorker& peer) {
    post_(to).add(wire::PeerRecord{
        .link = last_id_,
        .place = are_neighbours ? peer.view.route.place : wire::PeerRecord::elsewhere,
        .same_host = on_same_host(to.view.route, peer.view.route) ? 1U : 0U,
        .moves = to.index > peer.index ? 1U : 0U});
  };
  announce(*pair.listener, *pair.dialler);
  announce(*pair.dialler, *pair.listener);
  if (!are_neighbours) listen(pair);
}

/// The listener's timeout must not run while either is still too busy to hear from the client.
void PeerLinks::listen(Pair& pair) {
  pair.waits_for_client = !pair.listener->is_connected || !pair.dialler->is_connected;
  if (pair.waits_for_client) return;
  base::fill_random(pair.order.token);
  pair.order.card = card_of(pair.listener->view.route, pair.order.transport);
  post_(*pair.listener).add(wire::RecordKind::Listen, wire::encode(pair.order));
}

void PeerLinks::on_connected(const GraphWorker& worker) {
  for (const auto& [id, pair] : by_id_) {
    if (pair->waits_for_client && find(worker, id) != nullptr) listen(*pair);
  }
}

PeerLinks::Pair* PeerLinks::find(const GraphWorker& end, wire::LinkId id) {
  const auto found = by_id_.find(id);
  if (found == by_id_.end()) return nullptr;
  Pair* pair = found->second;
  return pair->listener == &end || pair->dialler == &end ? pair : nullptr;
}

void PeerLinks::on_listening(const GraphWorker& from, const wire::LinkNews& news) {
  const Pair* pair = find(from, news.link);
  if (pair == nullptr || pair->listener != &from) return;
  const WorkerRoute& listener = from.view.route;
  wire::LinkOrder order = pair->order;
  order.address = news.address;
  if (order.address.tcp) order.address.address = listener.node_address;
  if (order.card) {
    const bool by_ip = order.card->by_ip;
    order.card =
        card_of(pair->dialler->view.route, order.transport).value_or(listener.cards->client);
    order.card->by_ip = by_ip;
  }
  post_(*pair->dialler).add(wire::RecordKind::Dial, wire::encode(order));
}

bool PeerLinks::on_failed(const GraphWorker& from, const wire::LinkNews& news, base::Deadline now) {
  Pair* pair = find(from, news.link);
  if (pair == nullptr) return false;
  if (now > pair->last_failure + 3 * link_timeout_) pair->failures = 0;
  ++pair->failures;
  pair->last_failure = now;
  pair->reason = news.failure;
  for (GraphWorker* end : {pair->listener, pair->dialler}) {
    post_(*end).add(wire::UnlinkRecord{news.link});
  }
  pair->link = {};
  by_id_.erase(news.link);
  return true;
}

void PeerLinks::forget(const GraphWorker& worker, bool lives) {
  erase_if(pairs_, [&](const auto& entry) {
    const Pair& pair = *entry.second;
    if (pair.listener != &worker && pair.dialler != &worker) return false;
    if (by_id_.erase(pair.link.id) == 0) return true;
    for (GraphWorker* end : {pair.listener, pair.dialler}) {
      if (end != &worker || lives)
        post_(*end).add(wire::UnlinkRecord{pair.link.id}, {}, end != &worker);
    }
    return true;
  });
}

}  // namespace rfaas::detail
