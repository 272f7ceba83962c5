#pragma once

#include <cstdint>
#include <optional>
#include <string>

namespace rdmalib::fabric {

/// What admits an endpoint to a Slingshot network, laid out as the cxi provider's cxi_auth_key.
struct SlingshotKey {
  std::uint32_t service = 0;
  std::uint16_t vni = 0;
  std::uint16_t padding = 0;
};

/// From the variables that Slurm gives a job step. Each step has a virtual network (VNI) of its
/// own, which the provider would take. This takes the one that the job's steps share, if there is
/// one. Empty if the variables are not set, or do not list the device.
std::optional<SlingshotKey> slingshot_key(const std::string& device);

/// Throws TransportError unless the two ends are on one VNI. 0 stands for the provider's default.
void check_same_vni(std::uint32_t own, std::uint32_t peers);

}  // namespace rdmalib::fabric
