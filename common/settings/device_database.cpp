#include "common/settings/device_database.hpp"

#include <fmt/core.h>

#include <set>

#include "common/settings/address.hpp"
#include "common/settings/section.hpp"
#include "common/settings/spelling.hpp"
#include "common/settings/transports.hpp"
#include "rdmalib/transport/devices.hpp"
#include "rfaas/error.hpp"

namespace rfaas::settings {
namespace {

DeviceEntry read_entry(const Section& section) {
  section.require({"name", "ip_address"});
  DeviceEntry entry{.name = section.text("name").value_or(""),
                    .ip_address = section.host("ip_address").value_or("")};
  entry.port = section.integer<std::uint16_t>("port").value_or(entry.port);
  entry.max_inline_data =
      section.integer<std::uint32_t>("max_inline_data").value_or(entry.max_inline_data);
  entry.default_receive_buffer_size = section.integer<std::uint32_t>("default_receive_buffer_size")
                                          .value_or(entry.default_receive_buffer_size);
  entry.transport_settings = read_transport_settings(section);
  return entry;
}

[[noreturn]] void refuse_device(const std::string& problem) {
  throw Error(ErrorCode::InvalidSettings, problem);
}

std::string local_address(std::string_view device) {
  for (const rdmalib::NetworkAddress& address : rdmalib::network_addresses()) {
    if (address.rdma_device == device || address.interface == device) return address.ip_address;
  }
  refuse_device(
      fmt::format("rdma_device is {}, but no RDMA device or interface of that name has an address "
                  "here; see rfaas devices, or give the --device-database that lists it",
                  shown(device)));
}

}  // namespace

std::vector<DeviceEntry> load_device_database(const std::filesystem::path& file) {
  const Section top = Section::load(file, {"devices", "configuration"});
  top.require({"devices"});
  std::vector<DeviceEntry> entries;
  std::set<std::string> names;
  for (const Section& section :
       top.list("devices", with_transport_keys({"name", "ip_address", "port", "max_inline_data",
                                                "default_receive_buffer_size"}))) {
    const std::string& name = entries.emplace_back(read_entry(section)).name;
    if (!names.insert(name).second) {
      section.fail("name", shown(name) + " is listed twice; remove or rename one of the two");
    }
  }
  return entries;
}

std::string format_device_database(std::span<const DeviceEntry> entries) {
  std::string text = "{\n  \"devices\": [";
  for (const DeviceEntry& entry : entries) {
    text += fmt::format(R"({}    {{"name": {}, "ip_address": {}, "port": {}, )"
                        R"("max_inline_data": {}, "default_receive_buffer_size": {})",
                        &entry == entries.data() ? "\n" : ",\n", json_string(entry.name),
                        json_string(entry.ip_address), entry.port, entry.max_inline_data,
                        entry.default_receive_buffer_size);
    for (const rdmalib::Setting& setting : rdmalib::all_settings()) {
      const std::string value =
          rdmalib::text_setting(entry.transport_settings, std::string(setting.key));
      if (value.empty()) continue;
      text +=
          fmt::format(R"(, "{}": {})", setting.key, setting.most == 0 ? json_string(value) : value);
    }
    text += '}';
  }
  return text + "\n  ]\n}\n";
}

std::string device_address(std::string_view rdma_device, const std::filesystem::path& database) {
  // Read in any case, so that a mistake in it shows now.
  const auto entries =
      database.empty() ? std::vector<DeviceEntry>{} : load_device_database(database);
  if (rdma_device.empty()) return std::string(loopback);
  if (database.empty()) return local_address(rdma_device);
  std::vector<std::string> names;
  for (const DeviceEntry& entry : entries) {
    names.push_back(entry.name);
    if (entry.name != rdma_device) continue;
    if (!entry.ip_address.empty()) return entry.ip_address;
    refuse_device(fmt::format("{}: the device {} has an empty ip_address; fill it in",
                              database.string(), shown(rdma_device)));
  }
  const auto meant = closest(rdma_device, names);
  refuse_device(fmt::format("{}: no device is called {}, as rdma_device has it; {}",
                            database.string(), shown(rdma_device),
                            meant ? "did you mean " + shown(*meant) + "?"
                                  : "it lists " + (names.empty() ? "none" : listed(names))));
}

rdmalib::Settings device_settings(std::string_view rdma_device,
                                  const std::filesystem::path& database) {
  if (rdma_device.empty() || database.empty()) return {};
  for (const DeviceEntry& entry : load_device_database(database)) {
    if (entry.name == rdma_device) return entry.transport_settings;
  }
  return {};
}

}  // namespace rfaas::settings
