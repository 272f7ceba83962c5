#pragma once

#include <filesystem>
#include <map>
#include <string>

#include "rdmalib/transport/cards.hpp"
#include "rdmalib/transport/devices.hpp"

/// What the kernel's RDMA subsystem shows in sysfs.
namespace rdmalib {

struct RdmaPort {
  std::string device;
  bool active = false;
  std::uint8_t number = 1;
};

/// The RDMA port behind each network interface that has one, by the interface's name, as the sysfs
/// mounted at `sysfs` tells it.
std::map<std::string, RdmaPort> rdma_ports(const std::filesystem::path& sysfs);

/// Every port, with its network: "InfiniBand", "RoCE", "iWARP", "EFA" or "usNIC". The only obstacle
/// that is noted is a link that is down.
Cards rdma_cards(const Host& host);

}  // namespace rdmalib
