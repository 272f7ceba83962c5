#include "common/settings/executor_manager.hpp"

#include "common/settings/transports.hpp"

namespace rfaas::settings {

ExecutorManagerSettings load_executor_manager_settings(const std::filesystem::path& file) {
  const Section top = Section::load(file, {"config", "executor", "sandbox-configuration"});
  ExecutorManagerSettings settings;

  const Section config = top.section(
      "config", with_transport_keys({"rdma_device", "rdma_device_port", "node_name",
                                     "resource_manager_address", "resource_manager_port",
                                     "resource_manager_secret", "rdma-sleep"}));
  settings.transport_settings = read_transport_settings(config);
  settings.rdma_device = config.text("rdma_device").value_or("");
  settings.port = config.integer<std::uint16_t>("rdma_device_port").value_or(settings.port);
  settings.node_name = config.text("node_name").value_or("");
  if (!settings.node_name.empty() && !is_node_name(settings.node_name)) {
    config.fail("node_name", "must be a name of at most 255 printable bytes");
  }
  settings.resource_manager = config.address("resource_manager_address", "resource_manager_port");

  const Section executor = top.section("executor", {"use_docker", "sandbox_type", "container_image",
                                                    "repetitions", "warmup_iters", "pin_threads"});
  Section::Keys sandboxes(sandbox_names.begin(), sandbox_names.end());
  sandboxes.emplace_back("docker");  // The original's word for "container".
  settings.sandbox = executor.choice("sandbox_type", sandboxes).value_or("process");
  if (settings.sandbox == "docker") settings.sandbox = "container";
  if (executor.boolean("use_docker").value_or(false)) {
    if (settings.sandbox != "process" && settings.sandbox != "container") {
      executor.fail("use_docker", "contradicts sandbox_type (leave one of them out)");
    }
    settings.sandbox = "container";
  }
  settings.container_image = executor.text("container_image").value_or("");
  settings.pin_threads = executor.boolean("pin_threads").value_or(false);
  return settings;
}

}  // namespace rfaas::settings
