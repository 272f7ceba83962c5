#include <csignal>

#include "base/os/files.hpp"
#include "common/program/command_line.hpp"
#include "common/program/log.hpp"
#include "common/settings/device_database.hpp"
#include "common/settings/resource_manager.hpp"
#include "server/resource_manager/http_api.hpp"
#include "server/resource_manager/resource_manager.hpp"

namespace rfaas::cluster {
namespace {

program::Arguments read_command_line(program::Words words) {
  return program::CommandLine("resource_manager", "Places leases on the nodes of a cluster.")
      .option("c,config", "FILE", "Its settings")
      .option("device-database", "FILE", "Where the settings' rdma_device is looked up")
      .option("i,input-database", "FILE", "An executors database with the nodes to start from")
      .option("o,output-database", "FILE", "Keep the nodes in this executors database")
      .option("listen", "HOST:PORT", "For clients and nodes (default: 127.0.0.1:10000)")
      .option("http", "HOST:PORT", "For the HTTP API (default: 127.0.0.1:10001)")
      .option("key-file", "FILE", "The owner's key (default: $RFAAS_KEY_FILE, ~/.config/rfaas/key)")
      .option("usage-database", "FILE", "An SQLite file (default: ~/.local/state/rfaas/usage.db)")
      .option("node-timeout", "SECONDS", "A node that is silent this long is down (default: 10)")
      .option("grant-timeout", "SECONDS", "An unclaimed grant expires after this (default: 10)")
      .option("rdma-threads", "N", "Accepted, and does nothing")
      .flag("v,verbose", "Log each grant")
      .parse(words);
}

Options options_from(const program::Arguments& arguments,
                     const settings::ResourceManagerSettings& file) {
  Options options;
  if (const auto listen = arguments.address("listen")) {
    options.listen = *listen;
  } else {
    const std::string devices = arguments.text("device-database").value_or("");
    options.listen = {settings::device_address(file.rdma_device, devices), file.port};
  }
  options.node_timeout = std::min(
      control::max_peer_timeout,
      arguments.seconds("node-timeout", control::min_peer_timeout).value_or(options.node_timeout));
  options.grant_timeout =
      arguments.seconds("grant-timeout", control::min_peer_timeout).value_or(options.grant_timeout);
  options.key_file = arguments.text("key-file").value_or("");
  options.output_database = arguments.text("output-database").value_or("");
  if (const auto input = arguments.text("input-database")) {
    options.nodes = settings::load_executors_database(*input);
  }
  const auto usage = arguments.text("usage-database");
  options.usage_database =
      usage ? std::filesystem::path(*usage) : base::state_folder() / "usage.db";
  return options;
}

int serve(program::Words words) {
  const program::Arguments arguments = read_command_line(words);
  if (arguments.has("verbose")) log::set_level(log::Level::Debug);
  const auto config = arguments.text("config");
  const auto file = config ? settings::load_resource_manager_settings(*config)
                           : settings::ResourceManagerSettings{};
  const settings::Address http_address = arguments.address("http").value_or(file.http);
  const Options options = options_from(arguments, file);

  control::raise_descriptor_limit();
  control::EventLoop loop;
  const control::Signals signals(loop, {SIGINT, SIGTERM}, [&loop](int /*number*/) { loop.stop(); });
  ResourceManager manager(loop, options);
  const HttpServer http(loop, http_address, http_api(manager));
  program::print(fmt::format("listening on {}\nhttp on {}\n", to_string(manager.address()),
                             to_string(http.address())));
  loop.run();
  manager.save();
  log::info("stopping; running leases carry on");
  return 0;
}

}  // namespace
}  // namespace rfaas::cluster

int main(int argc, char** argv) {
  return rfaas::program::run_main("resource_manager", argc, argv, rfaas::cluster::serve);
}
