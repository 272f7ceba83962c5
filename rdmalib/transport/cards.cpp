#include "rdmalib/transport/cards.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <optional>
#include <tuple>

#include "base/text.hpp"

namespace rdmalib {
namespace {

bool has_ipv6(const Card& card) { return card.ip_address.find(':') != std::string::npos; }

bool in_one_subnet(const CardPair& pair) { return pair.node.subnet == pair.client.subnet; }

std::optional<CardPair> pair_up(const Card& node, const Card& client) {
  if (!node.usable() || !client.usable() || node.transport != client.transport ||
      node.network != client.network || (node.routed && has_ipv6(node) != has_ipv6(client))) {
    return std::nullopt;
  }
  CardPair pair{node, client};
  pair.node.by_ip = pair.client.by_ip =
      node.by_ip && client.by_ip && (node.routed || in_one_subnet(pair));
  return pair;
}

using Score = std::pair<std::uint32_t, bool>;
Score score_of(const CardPair& pair) { return {pair.rate(), in_one_subnet(pair)}; }

/// Cards of the same name are usually cabled to the same rail. Others take turns.
std::optional<CardPair> best_pair(const Card& node, std::span<const Card> client,
                                  std::size_t turn) {
  const auto score = [](const CardPair& pair) {
    return std::tuple(score_of(pair), pair.node.name() == pair.client.name());
  };
  std::optional<CardPair> best;
  for (std::size_t i = 0; i < client.size(); ++i) {
    const auto pair = pair_up(node, client[(turn + i) % client.size()]);
    if (pair && (!best || score(*pair) > score(*best))) best = pair;
  }
  return best;
}

}  // namespace

std::string Card::name() const { return fmt::format("{} port {}", base::printable(device), port); }

std::string format_rate(std::uint32_t mbit_per_second) {
  return mbit_per_second == 0 ? "unknown rate" : fmt::format("{:g} Gb/s", mbit_per_second / 1e3);
}

std::string to_string(const Card& card) {
  return fmt::format("{} ({}, {})", card.name(), base::printable(card.network),
                     format_rate(card.rate));
}

Cards fastest_cards(std::span<const Card> cards) {
  Cards fastest;
  for (const Card& card : cards) {
    if (!card.usable() || (!fastest.empty() && card.rate < fastest.front().rate)) continue;
    if (!fastest.empty() && card.rate > fastest.front().rate) fastest.clear();
    if (std::ranges::count(fastest, card.name(), &Card::name) == 0) fastest.push_back(card);
  }
  return fastest;
}

std::uint32_t CardPair::rate() const { return std::min(node.rate, client.rate); }

std::vector<std::vector<CardPair>> match_cards(std::span<const Card> node,
                                               std::span<const Card> client) {
  std::map<Score, std::vector<CardPair>, std::greater<>> by_score;
  for (std::size_t i = 0; i < node.size(); ++i) {
    const std::optional<CardPair> pair = best_pair(node[i], client, i);
    if (!pair) continue;
    std::vector<CardPair>& equals = by_score[score_of(*pair)];
    const auto same_port = [&](const CardPair& other) {
      return other.node.name() == pair->node.name();
    };
    if (std::ranges::none_of(equals, same_port)) equals.push_back(*pair);
  }
  std::vector<std::vector<CardPair>> ways;
  ways.reserve(by_score.size());
  for (auto& [score, pairs] : by_score) ways.push_back(std::move(pairs));
  return ways;
}

std::size_t nearest_card(std::span<const Card> cards, std::span<const std::uint32_t> cpus,
                         std::size_t turn) {
  std::vector<std::size_t> near;
  for (std::size_t i = 0; i < cards.size(); ++i) {
    if (std::ranges::find_first_of(cpus, cards[i].near_cpus) != cpus.end()) near.push_back(i);
  }
  return near.empty() ? turn % cards.size() : near[turn % near.size()];
}

}  // namespace rdmalib
