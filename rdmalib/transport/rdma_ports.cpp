#include "rdmalib/transport/rdma_ports.hpp"

#include <algorithm>
#include <cstdlib>

#include "base/os/kernel_files.hpp"

namespace rdmalib {
namespace {

namespace fs = std::filesystem;
using base::children;
using base::first_line;

std::string hex_digits(const fs::path& file) {
  std::string text = first_line(file);
  std::erase(text, ':');
  return text;
}

/// RoCE names the interface of each GID, VLANs and bonds included. The table is long and fills
/// from the front, so a long gap is its end.
std::set<std::string> interfaces_in_gid_table(const fs::path& port) {
  constexpr int longest_gap = 32;
  std::set<std::string> names;
  for (int index = 0, gap = 0; gap < longest_gap; ++index) {
    const std::string name = first_line(port / "gid_attrs/ndevs" / std::to_string(index));
    gap = name.empty() ? gap + 1 : 0;
    if (!name.empty()) names.insert(name);
  }
  return names;
}

/// An IPoIB interface's 20-byte address ends with its port's GUID, as the port's GID does. An iWARP
/// port's GID is its interface's MAC address followed by zeros.
bool same_link(const std::string& gid, const std::string& link_address) {
  constexpr std::size_t gid_digits = 32;
  constexpr std::size_t guid_digits = 16;
  constexpr std::size_t ipoib_digits = 40;
  constexpr std::size_t mac_digits = 12;
  if (gid.size() != gid_digits || gid == std::string(gid_digits, '0')) return false;
  if (link_address.size() == ipoib_digits) return link_address.ends_with(gid.substr(guid_digits));
  return gid == link_address + std::string(gid_digits - mac_digits, '0');
}

std::set<std::string> interfaces_of(const fs::path& port, const fs::path& sysfs) {
  std::set<std::string> names = interfaces_in_gid_table(port);
  const std::string gid = hex_digits(port / "gids/0");
  for (const fs::path& interface : children(sysfs / "class/net")) {
    if (same_link(gid, hex_digits(interface / "address"))) names.insert(interface.filename());
  }
  return names;
}

std::uint8_t number_of(const fs::path& port) {
  return static_cast<std::uint8_t>(std::strtoul(port.filename().c_str(), nullptr, 10));
}

std::string network_of(const fs::path& device, const fs::path& port) {
  std::error_code missing;
  if (fs::read_symlink(device / "device/driver", missing).filename() == "efa") return "EFA";
  const std::string type = base::value_in(device / "node_type");
  if (type.starts_with("usNIC")) return "usNIC";
  if (type == "RNIC") return "iWARP";
  return first_line(port / "link_layer") == "Ethernet" ? "RoCE" : "InfiniBand";
}

/// From "2.5 Gb/sec (1X SDR)". strtod would go by the program's locale.
std::uint32_t rate_of(const fs::path& port) {
  const std::string text = first_line(port / "rate");
  char* rest = nullptr;
  const unsigned long whole = std::strtoul(text.c_str(), &rest, 10);
  return static_cast<std::uint32_t>(1000 * whole +
                                    (std::string_view(rest).starts_with(".5") ? 500 : 0));
}

}  // namespace

std::map<std::string, RdmaPort> rdma_ports(const fs::path& sysfs) {
  std::map<std::string, RdmaPort> ports;
  for (const fs::path& device : children(sysfs / "class/infiniband")) {
    for (const fs::path& port : children(device / "ports")) {
      const bool active = first_line(port / "state").ends_with(" ACTIVE");
      for (const std::string& interface : interfaces_of(port, sysfs)) {
        if (!ports[interface].active)
          ports[interface] = {device.filename(), active, number_of(port)};
      }
    }
  }
  return ports;
}

Cards rdma_cards(const Host& host) {
  Cards cards;
  for (const fs::path& device : children(host.root / "sys/class/infiniband")) {
    for (const fs::path& port : children(device / "ports")) {
      Card card{.device = device.filename(),
                .port = number_of(port),
                .network = network_of(device, port),
                .rate = rate_of(port),
                .obstacle = base::value_in(port / "state") == "ACTIVE" ? "" : "is down",
                .near_cpus = base::parse_cpu_list(first_line(device / "device/local_cpulist"))};
      for (const NetworkAddress& address : host.addresses) {
        if (address.rdma_device != card.device || address.rdma_port != card.port || !address.up) {
          continue;
        }
        card.ip_address = address.ip_address;
        card.subnet = address.subnet;
        cards.push_back(card);
      }
      if (card.ip_address.empty()) cards.push_back(card);
    }
  }
  return cards;
}

}  // namespace rdmalib
