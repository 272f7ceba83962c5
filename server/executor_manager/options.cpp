#include "server/executor_manager/options.hpp"

#include <fmt/core.h>

#include "base/os/installation.hpp"
#include "base/os/process.hpp"
#include "common/program/command_line.hpp"
#include "common/program/transport_flags.hpp"
#include "common/settings/device_database.hpp"
#include "common/settings/spelling.hpp"

namespace rfaas::node {
namespace {

namespace fs = std::filesystem;
using program::Arguments;
using settings::ExecutorManagerSettings;

constexpr std::uint64_t max_memory_mib = std::uint64_t{1} << 40;
constexpr unsigned max_spares = 1024;

std::vector<std::string> sandbox_names() {
  return {settings::sandbox_names.begin(), settings::sandbox_names.end()};
}

Arguments parse(program::Words words) {
  program::CommandLine command_line("executor_manager",
                                    "Lends this machine's cores and memory to rFaaS clients.");
  command_line.option("c,config", "FILE", "Settings file")
      .option("device-database", "FILE", "Where the settings' rdma_device is looked up")
      .option("listen", "HOST:PORT", "Where to listen; port 0 picks one (127.0.0.1:10005)")
      .option("name", "NAME", "What the node is called (the host's name)")
      .option("resource-manager", "HOST:PORT", "Register with this resource manager")
      .flag("skip-resource-manager", "Do not register with the settings' resource manager")
      .option("cores", "N", "Cores to lend (those that this process may use, within its CPU quota)")
      .option("memory", "MIB", "Memory to lend (the machine's, or its cgroup's limit)")
      .option("key-file", "FILE", "Created if missing ($RFAAS_KEY_FILE, or ~/.config/rfaas/key)")
      .option("spares", "N", "Executors to start ahead of their leases (2)")
      .option("library-cache", "MIB", "Room for libraries and files between leases (1024)")
      .option("drain-grace", "SECONDS", "How long leases may run on after SIGTERM (20)")
      .option("sandbox", "KIND", "One of " + settings::listed(sandbox_names()) + " (process)")
      .option("pass-env", "NAME", "A variable that functions get too; repeatable")
      .option("expose", "PATH", "What functions may read from inside a sandbox; repeatable")
      .option("writable", "FOLDER", "Where a sandboxed lease's working folder may lie; repeatable")
      .option("container-image", "IMAGE", "For the container sandbox")
      .option("container-engine", "PROGRAM", "podman or docker (whichever is installed)")
      .option("container-option", "OPTION", "Passed to the engine's run command; repeatable")
      .option("client-socket", "FD", "Serve only this socket, as Client::local() asks")
      .flag("v,verbose", "Log every lease");
  return program::add_transport_flags(command_line).parse(words);
}

NodeOptions node_options(const Arguments& arguments, const ExecutorManagerSettings& file) {
  NodeOptions node;
  node.name =
      arguments.text("name").value_or(file.node_name.empty() ? base::host_name() : file.node_name);
  if (!settings::is_node_name(node.name)) {
    throw program::UsageError("--name must be a name of 1 to 255 printable bytes");
  }
  const auto cores = arguments.integer<std::uint32_t>("cores", 1, wire::max_lease_cores);
  // A program that asks its own machine for a worker on each CPU gets them, quota or not.
  node.cores = cores.value_or(arguments.has("client-socket")
                                  ? static_cast<std::uint32_t>(allowed_cpus().size())
                                  : usable_cores());
  const auto memory = arguments.integer<std::uint64_t>("memory", 1, max_memory_mib);
  node.memory_mib = memory ? *memory : usable_memory_mib();
  node.pin_threads = file.pin_threads;
  node.spares = arguments.integer<unsigned>("spares", 0, max_spares).value_or(2);
  node.library_cache_bytes =
      arguments.integer<std::uint64_t>("library-cache", 0, max_memory_mib).value_or(1024) << 20;
  return node;
}

SandboxOptions sandbox_options(const Arguments& arguments, const ExecutorManagerSettings& file) {
  const auto kind = arguments.choice("sandbox", sandbox_names());
  SandboxOptions sandbox{
      .kind = kind.value_or(file.sandbox),
      .executor = base::installation_root() / "libexec/rfaas/executor",
      .passed_variables = arguments.all("pass-env"),
      .container_image = arguments.text("container-image").value_or(file.container_image),
      .container_engine = arguments.text("container-engine").value_or(""),
      .container_options = arguments.all("container-option")};
  for (const std::string& name : sandbox.passed_variables) {
    if (name.empty() || name.find('=') != std::string::npos) {
      throw program::UsageError("--pass-env takes a variable's name alone: export its value");
    }
  }
  for (const std::string& path : arguments.all("expose")) {
    if (!fs::exists(path)) {
      throw program::UsageError(fmt::format("--expose names '{}', which does not exist", path));
    }
    sandbox.exposed.push_back(fs::absolute(path).lexically_normal());
  }
  for (const std::string& path : arguments.all("writable")) {
    if (!fs::is_directory(path)) {
      throw program::UsageError(fmt::format("--writable names '{}', which is no folder", path));
    }
    // A client may name it through the same links as the operator, or through none.
    const fs::path named = (fs::absolute(path) / "").lexically_normal().parent_path();
    sandbox.writable.push_back(named);
    if (fs::canonical(named) != named) sandbox.writable.push_back(fs::canonical(named));
  }
  return sandbox;
}

}  // namespace

Options read_options(program::Words words) {
  const Arguments arguments = parse(words);
  arguments.at_most_one_of({"listen", "client-socket"});
  const auto config = arguments.text("config");
  const ExecutorManagerSettings file =
      config ? settings::load_executor_manager_settings(*config) : ExecutorManagerSettings{};

  Options options;
  options.node = node_options(arguments, file);
  options.sandbox = sandbox_options(arguments, file);
  const fs::path database = arguments.text("device-database").value_or("");
  options.sandbox.transport_settings = options.node.transport_settings =
      program::read_transport_flags(
          arguments,
          {file.transport_settings, settings::device_settings(file.rdma_device, database)});
  if (const auto listen = arguments.address("listen")) {
    options.listen = *listen;
    // A mistyped name would quietly lose the entry's settings.
    if (!database.empty()) static_cast<void>(settings::device_address(file.rdma_device, database));
  } else {
    options.listen = {settings::device_address(file.rdma_device, database), file.port};
  }
  arguments.at_most_one_of({"resource-manager", "skip-resource-manager"});
  if (!arguments.has("skip-resource-manager")) options.resource_manager = file.resource_manager;
  if (const auto manager = arguments.address("resource-manager"))
    options.resource_manager = manager;
  options.key_file = arguments.text("key-file").value_or("");
  options.drain_grace = arguments.seconds("drain-grace").value_or(std::chrono::seconds(20));
  options.client_socket = arguments.integer<int>("client-socket", 0);
  options.verbose = arguments.has("verbose");
  return options;
}

}  // namespace rfaas::node
