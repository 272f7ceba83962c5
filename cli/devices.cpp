#include "rdmalib/transport/devices.hpp"

#include <fmt/core.h>
#include <unistd.h>

#include <set>

#include "cli/client_flags.hpp"
#include "cli/subcommands.hpp"
#include "common/program/files.hpp"
#include "common/program/table.hpp"
#include "common/settings/device_database.hpp"
#include "common/settings/executor_manager.hpp"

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
  const auto entries = entries_for(addresses);

  if (!output.empty()) {
    program::write_file_atomically(output, settings::format_device_database(entries));
  } else if (arguments.has("json") || ::isatty(STDOUT_FILENO) == 0) {
    program::print(settings::format_device_database(entries));
  } else {
    program::print(table_of(addresses, entries));
  }
  return 0;
}

}  // namespace rfaas::cli
