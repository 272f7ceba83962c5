#include "rdmalib/transport/devices.hpp"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <set>

#include "base/os/files.hpp"
#include "cli/client_flags.hpp"
#include "cli/subcommands.hpp"
#include "common/program/transport_flags.hpp"
#include "common/reports/table.hpp"
#include "common/settings/device_database.hpp"
#include "common/settings/executor_manager.hpp"
#include "rdmalib/transport/backend.hpp"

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

/// Where a manager might listen whose device has no IP address of its own.
std::string any_address(const Addresses& addresses) {
  const auto found = std::ranges::find_if(
      addresses, [](const auto& address) { return address.up && address.interface != "lo"; });
  return found != addresses.end() ? found->ip_address : std::string(settings::loopback);
}

/// What the transports add: each selects a device by its settings.
std::vector<settings::DeviceEntry> named_entries(const rdmalib::Host& host) {
  std::vector<settings::DeviceEntry> entries;
  for (const rdmalib::Backend& backend : rdmalib::backends()) {
    if (backend.devices == nullptr) continue;
    for (const rdmalib::NamedDevice& device : backend.devices(host)) {
      entries.push_back({.name = device.name,
                         .ip_address = device.ip_address.empty() ? any_address(host.addresses)
                                                                 : device.ip_address,
                         .port = settings::ExecutorManagerSettings{}.port,
                         .transport_settings = device.settings});
    }
  }
  return entries;
}

std::string named_table(std::span<const settings::DeviceEntry> entries) {
  reports::Table table({"name", "address", "settings"});
  for (const auto& entry : entries) {
    table.add({entry.name, entry.ip_address, rdmalib::to_string(entry.transport_settings)});
  }
  return entries.empty() ? "" : "\n" + table.text();
}

std::string cards_table(rdmalib::Cards cards) {
  std::ranges::stable_sort(cards, std::greater<>(), &rdmalib::Card::rate);
  reports::Table table({"card", "port", "network", "rate", "transport", "address", "state"});
  for (const rdmalib::Card& card : cards) {
    table.add({card.device, card.port, card.network, rdmalib::format_rate(card.rate),
               rdmalib::find_backend(card.transport)->name,
               card.ip_address.empty() ? reports::Cell() : reports::Cell(card.ip_address),
               card.usable() ? "usable" : card.obstacle});
  }
  return cards.empty() ? "" : "\n" + table.text();
}

std::string table_of(const Addresses& addresses, std::span<const settings::DeviceEntry> entries) {
  reports::Table table({"name", "address", "interface", "rdma", "state"});
  for (std::size_t i = 0; i < addresses.size(); ++i) {
    const auto& address = addresses[i];
    table.add({entries[i].name, address.ip_address, address.interface, !address.rdma_device.empty(),
               address.up ? "up" : "down"});
  }
  return table.text();
}

}  // namespace

int devices(program::Words words) {
  program::CommandLine command_line(
      "rfaas devices", "Writes a device database for this machine. A terminal gets a table.");
  command_line.option("output", "FILE", "Write the database here, and not to stdout")
      .flag("json", "Print the database on a terminal too");
  const auto arguments = program::add_transport_flags(command_line).parse(words);
  const rdmalib::Settings chosen = program::read_transport_flags(arguments);
  const auto output = file_flag(arguments, "output");
  const rdmalib::Host host = rdmalib::Host::current();
  auto entries = entries_for(host.addresses);
  const auto named = named_entries(host);
  entries.insert(entries.end(), named.begin(), named.end());

  if (!output.empty()) {
    base::write_file_atomically(output, settings::format_device_database(entries));
  } else if (arguments.has("json") || ::isatty(STDOUT_FILENO) == 0) {
    program::print(settings::format_device_database(entries));
  } else {
    program::print(table_of(host.addresses, entries) +
                   cards_table(rdmalib::find_cards(host, chosen)) + named_table(named));
  }
  return 0;
}

}  // namespace rfaas::cli
