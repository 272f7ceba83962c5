#include "cli/manager_query.hpp"

#include "common/settings/resource_manager.hpp"

namespace rfaas::cli {

program::CommandLine& add_query_flags(program::CommandLine& command_line) {
  return command_line
      .option("resource-manager", "HOST:PORT", "The cluster (default: 127.0.0.1:10000)")
      .option("key-file", "FILE", "The owner's key, or a tenant's to see that tenant's leases")
      .flag("json", "Print JSON")
      .flag("csv", "Print CSV");
}

ManagerQuery::ManagerQuery(const program::Arguments& arguments) {
  constexpr std::chrono::seconds timeout{10};
  arguments.at_most_one_of({"json", "csv"});
  const auto [host, port] =
      arguments.address("resource-manager")
          .value_or(settings::Address{std::string(settings::loopback),
                                      settings::ResourceManagerSettings{}.port});
  peer_ = control::Peer::dial(loop_, host, port,
                              control::read_key_file(arguments.text("key-file").value_or("")),
                              timeout, {});
}

}  // namespace rfaas::cli
