#include "rdmalib/transport/devices.hpp"

#include <arpa/inet.h>
#include <fmt/core.h>
#include <ifaddrs.h>
#include <linux/capability.h>
#include <net/if.h>
#include <netinet/in.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <bit>
#include <memory>
#include <tuple>

#include "base/os/descriptor.hpp"
#include "base/os/kernel_files.hpp"
#include "base/os/process.hpp"
#include "rdmalib/transport/rdma_ports.hpp"

namespace rdmalib {
namespace {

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

/// The address is IPv4 or IPv6.
std::string subnet_of(const ifaddrs& entry) {
  if (entry.ifa_netmask == nullptr) return {};
  const bool v4 = entry.ifa_addr->sa_family == AF_INET;
  const std::size_t at = v4 ? offsetof(sockaddr_in, sin_addr) : offsetof(sockaddr_in6, sin6_addr);
  std::array<unsigned char, sizeof(in6_addr)> network{};
  int length = 0;
  for (std::size_t i = 0; i < (v4 ? sizeof(in_addr) : sizeof(in6_addr)); ++i) {
    const unsigned char mask = reinterpret_cast<const unsigned char*>(entry.ifa_netmask)[at + i];
    network.at(i) = reinterpret_cast<const unsigned char*>(entry.ifa_addr)[at + i] & mask;
    length += std::popcount(mask);
  }
  std::array<char, INET6_ADDRSTRLEN> text{};
  inet_ntop(entry.ifa_addr->sa_family, network.data(), text.data(), text.size());
  return fmt::format("{}/{}", text.data(), length);
}

/// The capability counts only in the first user namespace, which alone maps every id.
bool may_lock_any_amount() {
  __user_cap_header_struct header{_LINUX_CAPABILITY_VERSION_3, 0};
  std::array<__user_cap_data_struct, _LINUX_CAPABILITY_U32S_3> sets{};
  return ::syscall(SYS_capget, &header, sets.data()) == 0 &&
         (sets[0].effective & (1U << CAP_IPC_LOCK)) != 0 &&
         base::first_line("/proc/self/uid_map").ends_with(" 4294967295");
}

}  // namespace

std::vector<NetworkAddress> network_addresses() {
  ifaddrs* first = nullptr;
  if (getifaddrs(&first) != 0) base::throw_errno("list this machine's network addresses");
  const std::unique_ptr<ifaddrs, decltype(&freeifaddrs)> owner(first, freeifaddrs);

  const auto ports = rdma_ports("/sys");
  std::vector<NetworkAddress> addresses;
  for (const ifaddrs* entry = first; entry != nullptr; entry = entry->ifa_next) {
    NetworkAddress found;
    found.ip_address = routable_address(entry->ifa_addr);
    if (found.ip_address.empty()) continue;
    const std::string label = entry->ifa_name;  // "eth0:1" is an alias on eth0.
    found.interface = label.substr(0, label.find(':'));
    found.subnet = subnet_of(*entry);
    found.up = (entry->ifa_flags & IFF_UP) != 0 && (entry->ifa_flags & IFF_RUNNING) != 0;
    if (const auto port = ports.find(found.interface); port != ports.end()) {
      found.rdma_device = port->second.device;
      found.rdma_port = port->second.number;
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

Host Host::current() {
  Host host{.addresses = network_addresses()};
  rlimit limit{};
  if (::getrlimit(RLIMIT_MEMLOCK, &limit) == 0 && limit.rlim_cur != RLIM_INFINITY &&
      !may_lock_any_amount()) {
    host.lockable_bytes = limit.rlim_cur;
  }
  return host;
}

// Abstract Unix sockets belong to one network namespace of one running kernel.
std::string host_identity() {
  const std::string boot = base::first_line("/proc/sys/kernel/random/boot_id");
  struct stat network{};
  if (stat("/proc/thread-self/ns/net", &network) != 0) network.st_ino = 0;
  return fmt::format("{}/{}", boot.empty() ? base::host_name() : boot, network.st_ino);
}

}  // namespace rdmalib
