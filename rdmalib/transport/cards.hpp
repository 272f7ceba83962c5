#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "rdmalib/transport/kind.hpp"

/// Which of two machines' cards to use. Nothing here looks at a machine.
namespace rdmalib {

/// One port of a network card. A port with several IP addresses is listed once for each.
struct Card {
  TransportKind transport{};
  std::string device{};
  std::uint8_t port = 1;
  std::string network{};     ///< Such as "InfiniBand". Only cards of one network can talk.
  std::uint32_t rate = 0;    ///< Mbit/s, or 0 if it is unknown.
  std::string obstacle{};    ///< Why it cannot be used, such as "is down". Empty if it can.
  std::string ip_address{};  ///< Empty if it has none.
  std::string subnet{};      ///< Such as "192.0.2.0/24".
  bool routed = false;       ///< Its packets go by IP address, and so may cross subnets.
  bool by_ip = false;        ///< Connections to it can be made through `ip_address`.
  std::vector<std::uint32_t> near_cpus{};

  [[nodiscard]] bool usable() const { return obstacle.empty(); }
  [[nodiscard]] std::string name() const;  ///< "mlx5_0 port 1"
  bool operator==(const Card&) const = default;

  static auto fields(auto& self, auto&& visit) {
    return visit(self.transport, self.device, self.port, self.network, self.rate, self.obstacle,
                 self.ip_address, self.subnet, self.routed, self.by_ip, self.near_cpus);
  }
};

using Cards = std::vector<Card>;

/// "mlx5_0 port 1 (InfiniBand, 200 Gb/s)"
std::string to_string(const Card& card);

/// "200 Gb/s"
std::string format_rate(std::uint32_t mbit_per_second);

/// Those that are usable and that no other is faster than.
Cards fastest_cards(std::span<const Card> cards);

/// A card of a node, and the client's that talks to it. Both have the same `by_ip`.
struct CardPair {
  Card node;
  Card client;

  [[nodiscard]] std::uint32_t rate() const;
  bool operator==(const CardPair&) const = default;
};

/// The ways to reach a node's cards, best first: by the rate of a pair's slower card, and then
/// those within one subnet. Each way has all the node's ports that are equally good.
std::vector<std::vector<CardPair>> match_cards(std::span<const Card> node,
                                               std::span<const Card> client);

/// Which of the cards a worker that may run on these CPUs should use. Those that are near it take
/// turns, or all do if none is. There is at least one card.
std::size_t nearest_card(std::span<const Card> cards, std::span<const std::uint32_t> cpus,
                         std::size_t turn);

}  // namespace rdmalib
