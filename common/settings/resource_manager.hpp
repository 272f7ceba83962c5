#pragma once

#include <cstdint>
#include <filesystem>
#include <string>

#include "common/settings/address.hpp"

namespace rfaas::settings {

struct ResourceManagerSettings {
  std::string rdma_device{};  ///< See device_address.
  std::uint16_t port = 10'000;
  Address http{std::string(loopback), 10'001};
};

/// Throws Error with InvalidSettings.
ResourceManagerSettings load_resource_manager_settings(const std::filesystem::path& file);

}  // namespace rfaas::settings
