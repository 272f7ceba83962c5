#include "rdmalib/transport/backend.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cstdlib>

#include "base/os/kernel_files.hpp"
#include "base/text.hpp"
#include "rdmalib/transport/fabric/fabric.hpp"
#include "rdmalib/transport/rdma_ports.hpp"

namespace rdmalib::fabric {
namespace {

/// Each has an Ethernet interface too, which tells its link's state and rate.
Cards slingshot_cards(const Host& host) {
  Cards cards;
  for (const auto& device : base::children(host.root / "sys/class/cxi")) {
    Card& card = cards.emplace_back(
        Card{.device = device.filename(),
             .network = "Slingshot",
             .near_cpus = base::parse_cpu_list(base::first_line(device / "device/local_cpulist"))});
    for (const auto& interface : base::children(device / "device/net")) {
      card.rate = static_cast<std::uint32_t>(
          std::max(std::strtol(base::first_line(interface / "speed").c_str(), nullptr, 10), 0L));
      if (base::first_line(interface / "operstate") == "down") card.obstacle = "is down";
    }
  }
  return cards;
}

/// Those that verbs cannot drive.
Cards cards_of(const Host& host, const Settings& settings) {
  Cards cards = rdma_cards(host);
  std::erase_if(cards, [](const Card& card) { return card.network != "EFA"; });
  std::ranges::move(slingshot_cards(host), std::back_inserter(cards));
  const std::string domain = text_setting(settings, domain_setting);
  for (Card& card : cards) {
    if (domain.empty() || is_domain_of(domain, card.device)) continue;
    card.obstacle = fmt::format("is left out by {}={}", domain_setting, base::printable(domain));
  }
  return cards;
}

Findings examine(const Host& host, const Settings& settings, bool needed) {
  using enum Finding::Status;
  const Choice choice = Choice::of(settings);
  const Cards cards = cards_of(host, settings);
  Findings findings;
  try {
    const std::vector<DomainInfo> found = devices(choice);
    std::set<std::string> seen;
    std::string listed;
    for (const DomainInfo& device : found) {
      const std::string name = fmt::format("{} on {}", device.provider, device.domain);
      if (seen.insert(name).second) listed += (listed.empty() ? "" : ", ") + name;
    }
    findings.push_back({"fabric", Ok, "libfabric has " + listed});
    for (const Card& card : cards) {
      const auto drives_it = [&](const DomainInfo& device) {
        return is_domain_of(device.domain, card.device);
      };
      if (card.obstacle == "is down") {
        findings.push_back(
            {"link", Warning, card.name() + " is down", "check its cable and switch port"});
      } else if (std::ranges::any_of(found, drives_it)) {
        findings.push_back({"link", Ok, to_string(card) + " is active"});
      } else if (!choice.is_named()) {
        findings.push_back({"fabric", Warning, "libfabric has no provider for " + to_string(card),
                            "put the site's own libfabric first in LD_LIBRARY_PATH"});
      }
    }
  } catch (const TransportError& error) {
    if (!needed && !choice.is_named() && cards.empty()) {
      return {
          {"fabric", Ok, fmt::format("only --transport fabric would need it: {}", error.what())}};
    }
    findings.push_back({"fabric", needed || choice.is_named() ? Broken : Warning, error.what(),
                        "install a libfabric that has the card's provider, and name one that rfaas "
                        "devices lists; FI_LOG_LEVEL=info says why a provider is left out"});
  }
  return findings;
}

/// Each is named "provider@domain". A node that uses one has its spares load libfabric.
std::vector<NamedDevice> domains(const Host& /*host*/) {
  std::vector<NamedDevice> named;
  try {
    for (const DomainInfo& device : devices()) {
      const std::string name = device.provider + "@" + device.domain;
      if (std::ranges::count(named, name, &NamedDevice::name) > 0) continue;
      named.push_back({name,
                       device.ip_address,
                       {{provider_setting, device.provider}, {domain_setting, device.domain}}});
    }
  } catch (const TransportError&) {
    // Most machines do without libfabric, and rfaas doctor says why it is missing.
  }
  return named;
}

}  // namespace

Choice Choice::of(const Settings& settings, const std::optional<Card>& card) {
  return {text_setting(settings, provider_setting), text_setting(settings, domain_setting),
          card ? card->device : ""};
}

Backend backend() {
  return {.kind = TransportKind::Fabric,
          .name = "fabric",
          .needs = Backend::Needs::MatchingCardsUnlessNamed,
          .rank = 5,  // A verbs device as fast as its cards may be Soft-RoCE on one of them.
          .settings = {{provider_setting, "NAME", "libfabric's provider (that of the node's card)"},
                       {domain_setting, "NAME", "Its domain on this machine (one that suits)"}},
          .slow_to_connect = true,
          .pins_memory = true,
          .descriptors = 32,  // Most of them are the provider's.
          .variables = {"FI_", "SLINGSHOT_"},
          .device_files = {"infiniband", "cxi", "hfi1_"},
          .module = "fabric.so",
          .cards = cards_of,
          .examine = examine,
          .devices = domains};
}

}  // namespace rdmalib::fabric
