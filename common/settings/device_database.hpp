#pragma once

#include <cstdint>
#include <filesystem>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "rdmalib/transport/settings.hpp"

namespace rfaas::settings {

/// A name for an address of this machine. The three numbers are only carried along.
struct DeviceEntry {
  std::string name;
  std::string ip_address;  ///< Empty if the device has none.
  std::uint16_t port = 0;
  std::uint32_t max_inline_data = 0;
  std::uint32_t default_receive_buffer_size = 32;
  rdmalib::Settings transport_settings{};

  bool operator==(const DeviceEntry&) const = default;
};

/// No two entries have the same name. Throws Error with InvalidSettings.
std::vector<DeviceEntry> load_device_database(const std::filesystem::path& file);

/// The text of a file that holds them.
std::string format_device_database(std::span<const DeviceEntry> entries);

/// The address that a settings file's `rdma_device` stands for: loopback if it is empty, or else
/// that of its entry in `database`, or with no database that of this machine's RDMA device or
/// interface of that name. Throws Error with InvalidSettings.
std::string device_address(std::string_view rdma_device, const std::filesystem::path& database);

/// The transport settings in the entry for `rdma_device`. Empty if there is no such entry.
rdmalib::Settings device_settings(std::string_view rdma_device,
                                  const std::filesystem::path& database);

}  // namespace rfaas::settings
