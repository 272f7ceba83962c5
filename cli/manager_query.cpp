#include "cli/manager_query.hpp"

#include "common/settings/resource_manager.hpp"

namespace rfaas::cli {

program::CommandLine& add_query_flags(program::CommandLine& command_line) {
  return command_line
      .option("resource-manager", "HOST:PORT",
              "The cluster (default: $RFAAS_RESOURCE_MANAGER, or 127.0.0.1:10000)")
      .option("key-file", "FILE", "The owner's key, or a tenant's to see that tenant's leases")
      .flag("json", "Print JSON")
      .flag("csv", "Print CSV");
}

namespace {

settings::Address named_manager(const program::Arguments& arguments) {
  arguments.at_most_one_of({"json", "csv"});
  if (const auto address = arguments.address("resource-manager")) return *address;
  return settings::cluster_of_environment().value_or(
      settings::Address{std::string(settings::loopback), settings::ResourceManagerSettings{}.port});
}

}  // namespace

ManagerQuery::ManagerQuery(const program::Arguments& arguments)
    : ManagerQuery(named_manager(arguments), arguments.text("key-file").value_or("")) {}

ManagerQuery::ManagerQuery(const settings::Address& address, const std::filesystem::path& key_file)
    : peer_(control::Peer::dial(loop_, address.host, address.port, control::read_key_file(key_file),
                                std::chrono::seconds(10), {})) {}

}  // namespace rfaas::cli
