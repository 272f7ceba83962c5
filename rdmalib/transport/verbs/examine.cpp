// What `rfaas doctor` says of verbs.

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>

#include "base/os/kernel_files.hpp"
#include "base/text.hpp"
#include "rdmalib/transport/verbs/backend.hpp"

namespace rdmalib::verbs {
namespace {

using Status = Finding::Status;

/// Below this, the two ends of one connection and their buffers do not fit.
constexpr std::uint64_t least_lockable = std::uint64_t{2} << 20;

Finding check_link(const Host& host, const Card& card, Status if_unusable) {
  const std::filesystem::path port =
      host.root / "sys/class/infiniband" / card.device / "ports" / std::to_string(card.port);
  const std::string state = base::value_in(port / "state");
  if (state == "ACTIVE") {
    return {"link", Status::Ok,
            fmt::format("{} is active: {}, {}", card.name(), card.network, format_rate(card.rate))};
  }
  return {"link", if_unusable,
          fmt::format("{} is {} (physically {})", card.name(), state,
                      base::value_in(port / "phys_state")),
          state == "INIT" ? "the cable works: start a subnet manager, such as opensm, on the fabric"
                          : "check its cable and switch port, and bring its interface up with "
                            "ip link set INTERFACE up"};
}

Finding check_address(const Host& host, const Card& card, Status if_unusable) {
  const auto found =
      std::ranges::find(host.addresses, card.ip_address, &NetworkAddress::ip_address);
  if (found != host.addresses.end()) {
    return {"device", Status::Ok,
            fmt::format("{} has the address {} on {}{}", card.device, card.ip_address,
                        found->interface, card.by_ip ? "" : ", and connects without rdma_cm")};
  }
  if (!card.routed) {
    return {"device", Status::Ok, card.device + " has no IP address, and needs none"};
  }
  return {"device", if_unusable, card.device + " has no IP address on an interface that is up",
          "give its interface one with ip address add"};
}

void check_device_files(const Host& host, const Cards& usable, Findings& findings) {
  for (const auto& entry : base::children(host.root / "sys/class/infiniband_verbs")) {
    const std::filesystem::path file = host.root / "dev/infiniband" / entry.filename();
    if (std::ranges::count(usable, base::first_line(entry / "ibdev"), &Card::device) == 0 ||
        ::access(file.c_str(), R_OK | W_OK) == 0) {
      continue;
    }
    const int cause = errno;
    findings.push_back({"device", Status::Broken,
                        fmt::format("cannot open {}: {}", file.string(), base::errno_text(cause)),
                        cause == ENOENT
                            ? "run modprobe ib_uverbs; in a container, pass /dev/infiniband in"
                            : "install rdma-core, whose udev rules open it to all users"});
  }
}

Finding check_locked_memory(const Host& host, bool has_card) {
  const std::string check = "locked-memory";
  if (!host.lockable_bytes) return {check, Status::Ok, "there is no limit"};
  const std::string limit = "the limit is " + base::format_size(*host.lockable_bytes);
  if (!has_card) return {check, Status::Ok, limit + ", and only a card would need more"};
  const bool too_low = *host.lockable_bytes < least_lockable;
  return {check, too_low ? Status::Broken : Status::Warning,
          limit + (too_low ? ", too little for a connection on a card"
                           : ", which all buffers and connections on a card must fit in"),
          "run ulimit -l unlimited; if that is refused, have memlock raised in "
          "/etc/security/limits.conf, or LimitMEMLOCK in a systemd unit"};
}

}  // namespace

// A port that cannot be used is only a warning, since another port or tcp still works.
Findings examine(const Host& host, const Settings& settings, bool needed) {
  const Cards cards = cards_of(host, settings);
  const Cards best = fastest_cards(cards);
  needed = needed || settings.contains(device_setting) || settings.contains(port_setting);
  const Status if_unusable = needed && best.empty() ? Status::Broken : Status::Warning;
  Findings findings;
  if (cards.empty() && needed) {
    findings.push_back({"device", Status::Broken, "there is no RDMA device",
                        "load the card's driver, or do not ask for verbs"});
  } else if (cards.empty()) {
    findings.push_back({"device", Status::Ok, "there is no RDMA device for verbs"});
  }
  std::set<std::string> ports;
  for (const Card& card : cards) {
    if (card.obstacle.starts_with("is left out") || card.obstacle.starts_with("needs")) {
      findings.push_back({"device", best.empty() ? if_unusable : Status::Ok,
                          card.name() + " " + card.obstacle,
                          best.empty() ? "rfaas devices lists the cards that there are" : ""});
      continue;
    }
    findings.push_back(check_address(host, card, if_unusable));
    if (ports.insert(card.name()).second) findings.push_back(check_link(host, card, if_unusable));
  }
  check_device_files(host, best, findings);
  findings.push_back(check_locked_memory(host, !fastest_cards(find_cards(host, settings)).empty()));
  return findings;
}

}  // namespace rdmalib::verbs
