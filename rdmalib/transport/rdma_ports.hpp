#pragma once

#include <filesystem>
#include <map>
#include <string>

namespace rdmalib {

struct RdmaPort {
  std::string device;
  bool active = false;
};

/// The RDMA port behind each network interface that has one, by the interface's name, as the sysfs
/// mounted at `sysfs` tells it.
std::map<std::string, RdmaPort> rdma_ports(const std::filesystem::path& sysfs);

}  // namespace rdmalib
