#include "rdmalib/transport/devices.hpp"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <set>

#include "cli/client_flags.hpp"
#include "cli/subcommands.hpp"
#include "common/program/files.hpp"
#include "common/program/table.hpp"
#include "common/settings/device_database.hpp"
#include "common/settings/executor_manager.hpp"
#include "rdmalib/transport/fabric/fabric.hpp"

namespace rfaas::cli {
namespace {

using Addresses = std::vector<rdmalib::NetworkAddress>;

/// An entry is named after its RDMA device, or else its interface. Further addresses of the same
/// one get "-2", "-3" and so on.
std::vector<settings::DeviceEntry> entries_for(const Addresses& addresses) {
  std::vector<settings::DeviceEntry> entries;
  std::set<std::string> taken;
  for (const auto& address : addresses) {
    const std::string& stem = address.rdma_device.empty() ? address.interface : address.rdma_device;
    std::string name = stem;
    for (int number = 2; !taken.insert(name).second; ++number) {
      name = fmt::format("{}-{}", stem, number);
    }
    entries.push_back({.name = name,
                       .ip_address = address.ip_address,
                       .port = settings::ExecutorManagerSettings{}.port});
  }
  return entries;
}

/// Where a manager might listen whose provider has no IP address of its own.
std::string any_address(const Addresses& addresses) {
  const auto found = std::ranges::find_if(
      addresses, [](const auto& address) { return address.up && address.interface != "lo"; });
  return found != addresses.end() ? found->ip_address : std::string(settings::loopback);
}

/// One entry for each of libfabric's domains, named "provider@domain". They stand apart from the
/// others, because a node that uses one has its spares load libfabric.
std::vector<settings::DeviceEntry> fabric_entries(const Addresses& addresses) {
  std::vector<settings::DeviceEntry> entries;
  std::set<std::string> taken;
  try {
    for (const rdmalib::fabric::Device& device : rdmalib::fabric::devices()) {
      const std::string name = device.provider + "@" + device.domain;
      if (!taken.insert(name).second) continue;
      entries.push_back(
          {.name = name,
           .ip_address = device.ip_address.empty() ? any_address(addresses) : device.ip_address,
           .port = settings::ExecutorManagerSettings{}.port,
           .fabric = {device.provider, device.domain}});
    }
  } catch (const rdmalib::TransportError&) {
    // Most machines do without libfabric, and rfaas doctor says why it is missing.
  }
  return entries;
}

std::string fabric_table(std::span<const settings::DeviceEntry> entries) {
  if (entries.empty()) return {};
  program::Table table({"name", "address", "fabric provider", "fabric domain"});
  for (const auto& entry : entries) {
    table.add({entry.name, entry.ip_address, entry.fabric.provider, entry.fabric.domain});
  }
  return "\n" + table.text();
}

std::string table_of(const Addresses& addresses, std::span<const settings::DeviceEntry> entries) {
  program::Table table({"name", "address", "interface", "rdma", "state"});
  for (std::size_t i = 0; i < addresses.size(); ++i) {
    const auto& address = addresses[i];
    table.add({entries[i].name, address.ip_address, address.interface, !address.rdma_device.empty(),
               address.up ? "up" : "down"});
  }
  return table.text();
}

}  // namespace

int devices(program::Words words) {
  const auto arguments =
      program::CommandLine("rfaas devices",
                           "Writes a device database for this machine. A terminal gets a table.")
          .option("output", "FILE", "Write the database here, and not to stdout")
          .flag("json", "Print the database on a terminal too")
          .parse(words);
  const auto output = file_flag(arguments, "output");
  const Addresses addresses = rdmalib::network_addresses();
  auto entries = entries_for(addresses);
  const auto on_fabric = fabric_entries(addresses);
  entries.insert(entries.end(), on_fabric.begin(), on_fabric.end());

  if (!output.empty()) {
    program::write_file_atomically(output, settings::format_device_database(entries));
  } else if (arguments.has("json") || ::isatty(STDOUT_FILENO) == 0) {
    program::print(settings::format_device_database(entries));
  } else {
    program::print(table_of(addresses, entries) + fabric_table(on_fabric));
  }
  return 0;
}

}  // namespace rfaas::cli
