#include "common/settings/benchmark.hpp"

#include "common/settings/executors_database.hpp"
#include "common/settings/transports.hpp"

namespace rfaas::settings {

BenchmarkSettings load_benchmark_settings(const std::filesystem::path& file) {
  constexpr std::uint64_t most_repetitions = 1'000'000'000;
  const Section top = Section::load(file, {"config", "benchmark"});
  BenchmarkSettings settings;

  const Section config = top.section(
      "config", with_transport_keys({"rdma_device", "rdma_device_port", "resource_manager_address",
                                     "resource_manager_port"}));
  settings.transport_settings = read_transport_settings(config);
  settings.rdma_device = config.text("rdma_device").value_or("");
  settings.resource_manager = config.address("resource_manager_address", "resource_manager_port");

  const Section run = top.section("benchmark", {"memory", "pin_threads", "repetitions",
                                                "warmup_repetitions", "numcores", "hot_timeout"});
  settings.memory_mib = run.integer<std::uint64_t>("memory", 0, max_memory_mib).value_or(0);
  settings.pin_threads = run.boolean("pin_threads").value_or(false);
  settings.repetitions = run.integer<std::uint64_t>("repetitions", 1, most_repetitions);
  settings.warmup_repetitions =
      run.integer<std::uint64_t>("warmup_repetitions", 0, most_repetitions);
  settings.cores = run.integer<std::uint32_t>("numcores", 1, max_node_cores);
  if (const auto timeout = run.integer<std::int32_t>("hot_timeout", -1)) {
    settings.hot_timeout = std::chrono::milliseconds(*timeout);
  }
  return settings;
}

}  // namespace rfaas::settings
