#include "rdmalib/transport/devices.hpp"

#include <arpa/inet.h>
#include <fmt/core.h>
#include <ifaddrs.h>
#include <net/if.h>
#include <netinet/in.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <fstream>
#include <memory>
#include <set>
#include <tuple>

#include "rdmalib/os/descriptor.hpp"
#include "rdmalib/transport/rdma_ports.hpp"

namespace rdmalib {
namespace {

namespace fs = std::filesystem;

/// Empty if the file cannot be read, which is how sysfs marks an unused table entry.
std::string first_line(const fs::path& file) {
  std::string line;
  std::getline(std::ifstream(file), line);
  return line;
}

std::set<fs::path> children(const fs::path& folder) {
  std::error_code missing;
  return {fs::directory_iterator(folder, missing), fs::directory_iterator()};
}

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

/// Empty for anything but an IP address that is valid beyond one link.
std::string routable_address(const sockaddr* address) {
  std::array<char, INET6_ADDRSTRLEN> text{};
  if (address != nullptr && address->sa_family == AF_INET) {
    const in_addr ip = reinterpret_cast<const sockaddr_in*>(address)->sin_addr;
    constexpr std::uint32_t link_local_prefix = 0xA9FE;  // 169.254.0.0/16
    if (ntohl(ip.s_addr) >> 16 == link_local_prefix) return {};
    inet_ntop(AF_INET, &ip, text.data(), text.size());
  } else if (address != nullptr && address->sa_family == AF_INET6) {
    const in6_addr ip = reinterpret_cast<const sockaddr_in6*>(address)->sin6_addr;
    if (IN6_IS_ADDR_LINKLOCAL(&ip)) return {};
    inet_ntop(AF_INET6, &ip, text.data(), text.size());
  }
  return text.data();
}

std::string host_name() {
  std::array<char, HOST_NAME_MAX + 1> name{};
  if (gethostname(name.data(), name.size() - 1) != 0) throw_errno("read this machine's name");
  return name.data();
}

}  // namespace

std::map<std::string, RdmaPort> rdma_ports(const fs::path& sysfs) {
  std::map<std::string, RdmaPort> ports;
  for (const fs::path& device : children(sysfs / "class/infiniband")) {
    for (const fs::path& port : children(device / "ports")) {
      const bool active = first_line(port / "state").ends_with(" ACTIVE");
      for (const std::string& interface : interfaces_of(port, sysfs)) {
        if (!ports[interface].active) ports[interface] = {device.filename(), active};
      }
    }
  }
  return ports;
}

std::vector<NetworkAddress> network_addresses() {
  ifaddrs* first = nullptr;
  if (getifaddrs(&first) != 0) throw_errno("list this machine's network addresses");
  const std::unique_ptr<ifaddrs, decltype(&freeifaddrs)> owner(first, freeifaddrs);

  const auto ports = rdma_ports("/sys");
  std::vector<NetworkAddress> addresses;
  for (const ifaddrs* entry = first; entry != nullptr; entry = entry->ifa_next) {
    NetworkAddress found;
    found.ip_address = routable_address(entry->ifa_addr);
    if (found.ip_address.empty()) continue;
    const std::string label = entry->ifa_name;  // "eth0:1" is an alias on eth0.
    found.interface = label.substr(0, label.find(':'));
    found.up = (entry->ifa_flags & IFF_UP) != 0 && (entry->ifa_flags & IFF_RUNNING) != 0;
    if (const auto port = ports.find(found.interface); port != ports.end()) {
      found.rdma_device = port->second.device;
      found.up = found.up && port->second.active;
    }
    addresses.push_back(std::move(found));
  }
  std::ranges::stable_sort(addresses, {}, [](const NetworkAddress& address) {
    return std::tuple(address.rdma_device.empty(),
                      address.ip_address.find(':') != std::string::npos);
  });
  return addresses;
}

// Abstract Unix sockets belong to one network namespace of one running kernel.
std::string host_identity() {
  const std::string boot = first_line("/proc/sys/kernel/random/boot_id");
  struct stat network{};
  if (stat("/proc/thread-self/ns/net", &network) != 0) network.st_ino = 0;
  return fmt::format("{}/{}", boot.empty() ? host_name() : boot, network.st_ino);
}

}  // namespace rdmalib
