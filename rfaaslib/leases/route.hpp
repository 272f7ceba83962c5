#pragma once

#include <functional>
#include <string>
#include <vector>

#include "rdmalib/transport/backend.hpp"
#include "rfaas/client.hpp"

namespace rfaas::detail {

/// A way to try for a node's calls, and why.
struct Route {
  Transport transport;
  std::string reason;
  std::vector<rdmalib::CardPair> cards{};  ///< Equally good. Each worker uses one pair.
  bool is_slow = false;                    ///< A faster one should have been possible.

  /// "verbs on mlx5_0 port 1 (InfiniBand, 200 Gb/s)", by the node's cards.
  [[nodiscard]] std::string name() const;
  [[nodiscard]] bool same_way(const Route& other) const {
    return transport == other.transport && cards == other.cards;
  }
};

/// The routes to a node, best first. Throws Error if a transport that was named cannot work.
/// `own_cards` is asked only if they matter.
std::vector<Route> choose_routes(Transport wanted, const rdmalib::Cards& node_cards, bool same_host,
                                 const std::function<rdmalib::Cards()>& own_cards);

/// Throws Error for Auto, and for a number that names none.
const rdmalib::Backend& backend_of(Transport transport);

}  // namespace rfaas::detail
