#include "cli/manager_query.hpp"

#include "common/settings/resource_manager.hpp"

namespace rfaas::cli {

program::CommandLine& add_manager_flags(program::CommandLine& command_line) {
  return command_line
      .option("resource-manager", "HOST:PORT",
              "The cluster (default: $RFAAS_RESOURCE_MANAGER, or 127.0.0.1:10000)")
      .option("key-file", "FILE", "The owner's key, or a tenant's for that tenant's leases alone");
}

program::CommandLine& add_query_flags(program::CommandLine& command_line) {
  return add_manager_flags(command_line).flag("json", "Print JSON").flag("csv", "Print CSV");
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

void ManagerQuery::pause(std::chrono::milliseconds time) {
  control::Timer timer(loop_);
  timer.at(base::after(time), [this] { loop_.stop(); });
  loop_.run();
}

}  // namespace rfaas::cli
