#include "rdmalib/transport/verbs/backend.hpp"

#include <fmt/core.h>
#include <unistd.h>

#include "base/text.hpp"
#include "rdmalib/transport/rdma_ports.hpp"

namespace rdmalib::verbs {
namespace {

std::string obstacle_to(const Card& card, const Settings& settings) {
  std::string devices = text_setting(settings, device_setting);
  std::erase(devices, ' ');
  if (!devices.empty() &&
      ("," + devices + ",").find("," + card.device + ",") == std::string::npos) {
    return fmt::format("is left out by {}={}", device_setting, base::printable(devices));
  }
  if (const auto port = number_setting(settings, port_setting); port && port != card.port) {
    return fmt::format("is left out by {}={}", port_setting, *port);
  }
  if (!card.usable()) return card.obstacle;
  if (card.routed && card.ip_address.empty()) return "has no IP address";
  return card.network == "iWARP" && !card.by_ip ? "needs the kernel module rdma_ucm" : "";
}

/// Those with an address have an entry already.
std::vector<NamedDevice> ports_without_address(const Host& host) {
  std::vector<NamedDevice> devices;
  for (const Card& card : cards_of(host, {})) {
    if (card.routed || !card.ip_address.empty()) continue;
    devices.push_back({fmt::format("{}:{}", card.device, card.port),
                       {},
                       {{device_setting, card.device}, {port_setting, std::to_string(card.port)}}});
  }
  return devices;
}

}  // namespace

bool rules_out_rdma_cm(const Settings& settings) {
  return text_setting(settings, connect_setting) == "direct" ||
         settings.contains(gid_index_setting) || settings.contains(service_level_setting);
}

Cards cards_of(const Host& host, const Settings& settings) {
  Cards cards = rdma_cards(host);
  std::erase_if(cards, [](const Card& card) {
    return card.network == "EFA" || card.network == "usNIC";  // They have no reliable connections.
  });
  for (Card& card : cards) {
    card.routed = card.network != "InfiniBand";
    card.by_ip = !card.ip_address.empty() &&
                 ::access((host.root / rdma_cm_file).c_str(), R_OK | W_OK) == 0 &&
                 (card.network == "iWARP" || !rules_out_rdma_cm(settings));
    card.obstacle = obstacle_to(card, settings);
  }
  return cards;
}

Backend backend() {
  return {
      .kind = TransportKind::Verbs,
      .name = "verbs",
      .needs = Backend::Needs::MatchingCards,
      .rank = 10,
      .settings = {{device_setting, "NAMES", "RDMA devices to use, with commas (the fastest)"},
                   {port_setting, "N", "Their port (any that is active)", 1, 255},
                   {gid_index_setting, "N", "The GID to use (RoCE v2 at the IP address)", 0, 255},
                   {traffic_class_setting, "N", "Of the packets (106 on RoCE)", 0, 255, {}, true},
                   {service_level_setting, "N", "Of the packets (0)", 0, 15, {}, true},
                   {connect_setting,
                    "HOW",
                    "auto, or direct to do without rdma_cm",
                    0,
                    0,
                    {"auto", "direct"}}},
      .slow_to_connect = true,
      .pins_memory = true,
      .device_files = {"infiniband"},
      .cards = cards_of,
      .examine = examine,
      .devices = ports_without_address};
}

}  // namespace rdmalib::verbs
