#include "rdmalib/transport/fabric/slingshot.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cstdlib>
#include <sstream>
#include <vector>

#include "rdmalib/transport/connection.hpp"

namespace rdmalib::fabric {
namespace {

std::vector<std::string> list_in(const char* variable) {
  const char* value = ::secure_getenv(variable);
  std::istringstream text(value != nullptr ? value : "");
  std::vector<std::string> items;
  for (std::string item; std::getline(text, item, ',');) items.push_back(item);
  return items;
}

}  // namespace

std::optional<SlingshotKey> slingshot_key(const std::string& device) {
  const std::vector<std::string> vnis = list_in("SLINGSHOT_VNIS");
  const std::vector<std::string> devices = list_in("SLINGSHOT_DEVICES");
  const std::vector<std::string> services = list_in("SLINGSHOT_SVC_IDS");
  const auto place = static_cast<std::size_t>(std::ranges::find(devices, device) - devices.begin());
  if (vnis.empty() || place >= std::min(devices.size(), services.size())) return std::nullopt;
  return SlingshotKey{
      static_cast<std::uint32_t>(std::strtoul(services[place].c_str(), nullptr, 10)),
      static_cast<std::uint16_t>(std::strtoul(vnis.back().c_str(), nullptr, 10))};
}

void check_same_vni(std::uint32_t own, std::uint32_t peers) {
  if (own == peers) return;
  const auto name = [](std::uint32_t vni) {
    return vni == 0 ? std::string("the default VNI") : fmt::format("VNI {}", vni);
  };
  throw TransportError(
      TransportError::Cause::Unavailable,
      fmt::format("this end is on {} of Slingshot and the other on {} (start both in one job, with "
                  "srun --network=job_vni,single_node_vni)",
                  name(own), name(peers)));
}

}  // namespace rdmalib::fabric
