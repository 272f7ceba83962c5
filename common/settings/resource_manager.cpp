#include "common/settings/resource_manager.hpp"

#include "common/settings/section.hpp"

namespace rfaas::settings {

ResourceManagerSettings load_resource_manager_settings(const std::filesystem::path& file) {
  const Section config =
      Section::load(file, {"config"})
          .section("config", {"rdma_device", "rdma_device_port", "http_network_address",
                              "http_network_port", "rdma-threads", "rdma-secret", "rdma-sleep"});
  ResourceManagerSettings settings;
  settings.rdma_device = config.text("rdma_device").value_or("");
  settings.port = config.integer<std::uint16_t>("rdma_device_port").value_or(settings.port);
  settings.http.host = config.host("http_network_address").value_or(settings.http.host);
  settings.http.port =
      config.integer<std::uint16_t>("http_network_port").value_or(settings.http.port);
  return settings;
}

}  // namespace rfaas::settings
