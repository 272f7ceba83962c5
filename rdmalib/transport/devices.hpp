#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

namespace rdmalib {

/// An IP address of this machine, and the RDMA device behind it if there is one.
struct NetworkAddress {
  std::string interface;
  std::string ip_address;
  std::string rdma_device;  ///< Empty for an ordinary interface.
  bool up = false;          ///< The link runs, and so does the RDMA port if there is one.
  std::uint8_t rdma_port = 1;
  std::string subnet{};  ///< Such as "192.0.2.0/24".
};

/// Those with an RDMA device come first, and IPv4 before IPv6. Link-local addresses are left out.
/// Reads sysfs and opens no device, so a process that spawns others may call it.
std::vector<NetworkAddress> network_addresses();

/// What decides which cards a machine can use.
struct Host {
  static Host current();

  std::filesystem::path root = "/";  ///< Where sys and dev are.
  std::vector<NetworkAddress> addresses{};
  std::optional<std::uint64_t> lockable_bytes{};  ///< Nothing if there is no limit.
};

/// Equal for two processes exactly when they can connect over shm.
std::string host_identity();

}  // namespace rdmalib
