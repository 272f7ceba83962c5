#pragma once

#include <algorithm>
#include <random>

#include "base/os/clock.hpp"
#include "common/wire/cluster_messages.hpp"
#include "common/wire/placement_messages.hpp"

namespace rfaas::bench {

/// The simulated cluster and what is asked of it, the same in every run.
class ClusterWorkload {
 public:
  static constexpr std::uint32_t cores_per_node = 64;
  static constexpr std::uint64_t memory_mib_per_node = 256 << 10;
  static constexpr std::size_t libraries_per_node = 4;
  static constexpr std::size_t leases_per_node = 6;

  wire::Id id() {
    wire::Id made{};
    base::store(made.data(), random_());
    return made;
  }
  std::size_t below(std::size_t limit) { return random_() % limit; }

  wire::Join node(std::size_t number) {
    wire::Join join{.name = "node" + std::to_string(number),
                    .host = "127.0.0.1",
                    .port = 1,
                    .cores = cores_per_node,
                    .memory_mib = memory_mib_per_node};
    auto& cached = join.state.libraries.emplace();
    while (cached.size() < libraries_per_node) cached.push_back({"owner", library()});
    return join;
  }

  /// Mostly 1 to 8 cores. One in a hundred needs two nodes, and half name their memory.
  wire::Place request() {
    return {.lease = id(),
            .cores = static_cast<std::uint32_t>(below(100) == 0 ? 100 : 1 + below(8)),
            .memory_mib_per_core = below(2) * (1024 + 1024 * below(4)),
            .library = library()};
  }

 private:
  wire::Digest library() { return {static_cast<std::byte>(below(64))}; }

  std::mt19937_64 random_{1};
};

using Microseconds = std::chrono::duration<double, std::micro>;

inline double median(std::vector<double> values) {
  const auto middle = values.begin() + std::ssize(values) / 2;
  std::ranges::nth_element(values, middle);
  return *middle;
}

}  // namespace rfaas::bench
