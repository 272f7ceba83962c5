#pragma once

#include <atomic>

#include "tests/soak/soak.hpp"

namespace rfaas::soak {

/// What the threads that build graphs share with the one that strikes the cluster.
struct GraphTally {
  std::atomic<bool> faults_have_begun = false;  ///< Until then, nothing may be lost.
  std::atomic<std::uint64_t> graphs = 0;
  std::atomic<std::uint64_t> tasks = 0;
  std::atomic<std::uint64_t> right_values = 0;
  std::atomic<std::uint64_t> ordered_failures = 0;
  std::atomic<std::uint64_t> lost_calls = 0;
  std::atomic<std::uint64_t> lost_values = 0;
};

/// Builds a graph on the lease, and checks its values and errors against a local evaluation.
/// Throws std::runtime_error for one that is wrong or does not come.
void run_random_graph(const Lease& lease, const Settings& settings, std::uint64_t seed,
                      GraphTally& tally);

}  // namespace rfaas::soak
