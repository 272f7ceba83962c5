#include "server/executor_manager/node_cards.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "rdmalib/transport/backend.hpp"
#include "server/executor_manager/machine.hpp"

namespace rfaas::node {

using rdmalib::Card;

NodeCards::NodeCards(rdmalib::Settings settings, std::string address)
    : settings_(std::move(settings)), address_(std::move(address)) {}

rdmalib::Cards NodeCards::cards() const { return rdmalib::local_cards(settings_, address_); }

std::vector<std::uint32_t> NodeCards::near_cpus() const {
  std::vector<std::uint32_t> cpus;
  for (const Card& card : rdmalib::fastest_cards(cards())) {
    cpus.insert(cpus.end(), card.near_cpus.begin(), card.near_cpus.end());
  }
  return cpus;
}

void NodeCards::assign(const wire::StartExecutor& order, wire::Load& load) {
  load.settings = rdmalib::agree_settings(settings_, settings_, order.settings);
  if (order.cards.empty()) return;

  // The client only selects cards. The executor gets their details from this node's own list.
  rdmalib::Cards usable;
  std::vector<std::uint32_t> places;
  for (Card& card : cards()) {
    const auto offered = std::ranges::find_if(order.cards, [&](const Card& other) {
      return other.name() == card.name() && other.ip_address == card.ip_address;
    });
    if (offered == order.cards.end() || !card.usable() || card.transport != order.transport)
      continue;
    card.by_ip = card.by_ip && offered->by_ip;
    usable.push_back(std::move(card));
    places.push_back(static_cast<std::uint32_t>(offered - order.cards.begin()));
  }
  if (usable.empty()) {
    throw Error(ErrorCode::TransportUnavailable,
                fmt::format("the node's {} can no longer be used", order.cards.front().name()));
  }
  load.cards.resize(order.cards.size());
  for (std::size_t i = 0; i < usable.size(); ++i) load.cards[places[i]] = usable[i];
  const std::vector<std::uint32_t> anywhere = allowed_cpus();
  for (std::size_t worker = 0; worker < load.workers; ++worker) {
    const std::size_t each = load.cpus.size() / load.workers;
    const auto cpus = each == 0 ? std::span(anywhere)
                                : std::span(std::as_const(load.cpus)).subspan(worker * each, each);
    load.card_of_worker.push_back(places[rdmalib::nearest_card(usable, cpus, turn_++)]);
  }
}

}  // namespace rfaas::node
