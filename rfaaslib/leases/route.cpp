#include "rfaaslib/leases/route.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <ranges>
#include <tuple>

#include "base/text.hpp"

namespace rfaas {

using rdmalib::Backend;

std::string_view to_string(Transport transport) {
  if (transport == Transport::Auto) return "auto";
  const Backend* backend = rdmalib::find_backend(static_cast<rdmalib::TransportKind>(transport));
  return backend != nullptr ? backend->name : "unknown";
}

Transport parse_transport(std::string_view name) {
  if (name == "auto") return Transport::Auto;
  const auto found = std::ranges::find(rdmalib::backends(), name, &Backend::name);
  if (found != rdmalib::backends().end()) return static_cast<Transport>(found->kind);
  throw Error(ErrorCode::InvalidArgument,
              fmt::format("there is no transport \"{}\": choose auto, {}", base::printable(name),
                          rdmalib::backend_names()));
}

namespace detail {
namespace {

using rdmalib::Card;
using rdmalib::Cards;

/// Each that fails may cost a timeout.
constexpr std::size_t most_ways_on_one_transport = 2;

Cards driven_by(const Backend& backend, Cards cards) {
  std::erase_if(cards, [&](const Card& card) { return card.transport != backend.kind; });
  return cards;
}

std::string describe(const Cards& cards, std::string_view owner) {
  if (cards.empty()) return fmt::format("{} has no RDMA device", owner);
  const Cards usable = rdmalib::fastest_cards(cards);
  if (!usable.empty()) return fmt::format("{} has {}", owner, to_string(usable.front()));
  return fmt::format("{}'s {} {}", owner, cards.front().name(),
                     base::printable(cards.front().obstacle));
}

std::string why_no_cards(const Cards& node, const Cards& own) {
  if (rdmalib::fastest_cards(node).empty()) return describe(node, "the node");
  return describe(node, "the node") + " but " + describe(own, "this machine");
}

std::vector<Route> routes_by_card(const Backend& backend, const Cards& node, const Cards& own) {
  std::vector<Route> routes;
  const auto ways = rdmalib::match_cards(driven_by(backend, node), own);
  for (const auto& pairs : ways | std::views::take(most_ways_on_one_transport)) {
    routes.push_back({static_cast<Transport>(backend.kind),
                      "the two hosts have no faster cards in common", pairs});
    // What resolves IP addresses can fail while the cards still work.
    Route without_ip = routes.back();
    for (rdmalib::CardPair& pair : without_ip.cards) pair.node.by_ip = pair.client.by_ip = false;
    if (!without_ip.same_way(routes.back())) routes.push_back(std::move(without_ip));
  }
  return routes;
}

std::vector<Route> named_routes(const Backend& backend, const Cards& node, bool same_host,
                                const std::function<Cards()>& own_cards) {
  std::vector<Route> routes;
  std::string obstacle = "the node is another host";
  if (backend.cards != nullptr) {
    const Cards own = driven_by(backend, own_cards());
    routes = routes_by_card(backend, node, own);
    obstacle = why_no_cards(driven_by(backend, node), own);
  }
  if (backend.needs != Backend::Needs::MatchingCards &&
      (backend.needs != Backend::Needs::SameHost || same_host)) {
    routes.push_back({static_cast<Transport>(backend.kind), "it was asked for"});
  }
  if (!routes.empty()) return routes;
  throw Error(ErrorCode::TransportUnavailable,
              fmt::format("cannot use {}: {}", backend.name, obstacle));
}

}  // namespace

std::string Route::name() const {
  std::string text(to_string(transport));
  for (const rdmalib::CardPair& pair : cards) {
    text += (&pair == cards.data() ? " on " : ", ") + to_string(pair.node);
  }
  return text;
}

const Backend& backend_of(Transport transport) {
  const Backend* backend = rdmalib::find_backend(static_cast<rdmalib::TransportKind>(transport));
  if (backend == nullptr) throw Error(ErrorCode::InvalidArgument, "there is no such transport");
  return *backend;
}

std::vector<Route> choose_routes(Transport wanted, const Cards& node_cards, bool same_host,
                                 const std::function<Cards()>& own_cards) {
  if (wanted != Transport::Auto)
    return named_routes(backend_of(wanted), node_cards, same_host, own_cards);

  const Cards own = same_host || node_cards.empty() ? Cards{} : own_cards();
  std::vector<Route> routes;
  for (const Backend& backend : rdmalib::backends()) {
    const auto transport = static_cast<Transport>(backend.kind);
    if (backend.needs == Backend::Needs::SameHost) {
      if (same_host) routes.push_back({transport, "the node is this host"});
    } else if (backend.needs == Backend::Needs::Nothing) {
      routes.push_back({transport, why_no_cards(node_cards, own), {}, !node_cards.empty()});
    } else {
      std::ranges::move(routes_by_card(backend, node_cards, own), std::back_inserter(routes));
    }
  }
  std::ranges::stable_sort(routes, {}, [](const Route& route) {
    const std::int64_t rate = route.cards.empty() ? 0 : route.cards.front().rate();
    return std::tuple(-rate, backend_of(route.transport).rank);
  });
  return routes;
}

}  // namespace detail
}  // namespace rfaas
