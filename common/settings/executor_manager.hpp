#pragma once

#include <array>
#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>

#include "common/settings/address.hpp"
#include "rdmalib/transport/settings.hpp"

/// The sandboxes, by the names that select them. Each defines `make_NAME_sandbox` in
/// server/executor_manager/sandbox/.
#define RFAAS_FOR_EACH_SANDBOX(ENTRY) ENTRY(process) ENTRY(bubblewrap) ENTRY(container)

namespace rfaas::settings {

#define RFAAS_SANDBOX_NAME(name) #name,
inline constexpr std::array sandbox_names{RFAAS_FOR_EACH_SANDBOX(RFAAS_SANDBOX_NAME)};
#undef RFAAS_SANDBOX_NAME

struct ExecutorManagerSettings {
  std::string rdma_device{};  ///< See device_address.
  std::uint16_t port = 10'005;
  std::string node_name{};  ///< Empty for the host's name.
  std::optional<Address> resource_manager{};
  std::string sandbox = "process";  ///< One of sandbox_names.
  std::string container_image{};
  bool pin_threads = false;
  rdmalib::Settings transport_settings{};
};

/// Throws Error with InvalidSettings.
ExecutorManagerSettings load_executor_manager_settings(const std::filesystem::path& file);

}  // namespace rfaas::settings
