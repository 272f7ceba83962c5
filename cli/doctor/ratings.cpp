#include "cli/doctor/ratings.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <vector>

namespace rfaas::cli::checks {
namespace {

/// Nodes behind more switches, or busy with other work, differ by less than this.
constexpr double far_slower = 3;

/// Two cores of one host can be this much further apart than two others.
constexpr double noise_us = 1;

/// One core and one connection cannot always fill a link, but do much better than this.
constexpr double least_part_of_link = 0.25;

/// 0 if there are none.
double median_of_others(std::span<const NodeSpeed> nodes, const NodeSpeed& node,
                        double NodeSpeed::* figure) {
  std::vector<double> figures;
  for (const NodeSpeed& other : nodes) {
    if (&other != &node && other.transport == node.transport) figures.push_back(other.*figure);
  }
  if (figures.empty()) return 0;
  const auto middle = figures.begin() + std::ssize(figures) / 2;
  std::ranges::nth_element(figures, middle);
  return *middle;
}

}  // namespace

void point_out_slow_nodes(std::span<NodeSpeed> nodes) {
  for (NodeSpeed& node : nodes) {
    if (node.transport.empty()) continue;
    const auto note = [&](const std::string& text) {
      node.problem += (node.problem.empty() ? "" : "; ") + text;
    };
    const double round_trip = median_of_others(nodes, node, &NodeSpeed::round_trip_us);
    if (round_trip > 0 &&
        node.round_trip_us > std::max(far_slower * round_trip, round_trip + noise_us)) {
      note(fmt::format("its round trip is {:.1f} times that of the others",
                       node.round_trip_us / round_trip));
    }
    const double bandwidth = median_of_others(nodes, node, &NodeSpeed::bandwidth_gbit);
    if (far_slower * node.bandwidth_gbit < bandwidth) {
      note(fmt::format("it has {:.0f}% of the others' bandwidth",
                       100 * node.bandwidth_gbit / bandwidth));
    }
    if (const double link = node.link_rate / 1e3; node.bandwidth_gbit < least_part_of_link * link) {
      note(fmt::format("it reaches {:.0f}% of its link's rate", 100 * node.bandwidth_gbit / link));
    }
  }
}

}  // namespace rfaas::cli::checks
