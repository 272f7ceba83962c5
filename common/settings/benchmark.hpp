#pragma once

#include <chrono>
#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>

#include "common/settings/address.hpp"
#include "rdmalib/transport/settings.hpp"

namespace rfaas::settings {

/// What the file leaves out is left to each benchmarker.
struct BenchmarkSettings {
  std::string rdma_device{};  ///< Where calls go out from, if not empty. See device_address.
  std::optional<Address> resource_manager{};
  std::uint64_t memory_mib = 0;  ///< 0 for a fair share.
  bool pin_threads = false;
  std::optional<std::uint64_t> repetitions{};
  std::optional<std::uint64_t> warmup_repetitions{};
  std::optional<std::uint32_t> cores{};
  std::optional<std::chrono::milliseconds> hot_timeout{};  ///< -1 for always hot.
  rdmalib::Settings transport_settings{};
};

/// Throws Error with InvalidSettings.
BenchmarkSettings load_benchmark_settings(const std::filesystem::path& file);

}  // namespace rfaas::settings
