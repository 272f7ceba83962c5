#pragma once

#include <optional>
#include <string>
#include <vector>

#include "benchmarks/support/payload.hpp"
#include "benchmarks/support/times.hpp"
#include "rfaas/client.hpp"

/// The timed loops. They use the public client API alone, and check every result.
namespace rfaas::bench {

struct Workload {
  LeaseOptions lease;
  std::string function;
  std::size_t size = 0;
  std::size_t output_room = 0;
  std::size_t repetitions = 0;
  std::size_t warmup_repetitions = 0;
  CallOptions call{};

  [[nodiscard]] PayloadShape shape() const {
    return {find_sample(lease.library, function), size, output_room};
  }

  /// Whether the workers sleep between calls.
  [[nodiscard]] bool warm() const { return lease.hot_timeout.count() == 0; }
};

struct Measurement {
  Transport transport = Transport::Auto;
  Times times;  ///< One for each repetition, in order.
  double calls_per_second = 0;

  /// How often the first worker went to sleep for each of its calls, if the library can tell.
  std::optional<double> sleeps_per_call{};
};

/// What the sample library's `worker_info` returns.
struct WorkerInfo {
  std::int64_t thread = 0;
  std::int64_t sleeps = 0;
};

/// Asks the first worker. Throws Error if the library has no such function.
WorkerInfo worker_info(const Lease& lease);

/// One blocking call at a time. If the workload is warm, each waits until the worker is asleep.
Measurement measure_calls(const Client& client, const Workload& workload);
Measurement measure_calls(const Lease& lease, const Workload& workload);

/// A repetition is one call on each worker of the lease, until all of them have ended.
Measurement measure_parallel_calls(const Client& client, const Workload& workload);

/// Keeps `in_flight` calls pending. The rate comes from a second pass that times no single call.
Measurement measure_pipelined_calls(const Client& client, const Workload& workload,
                                    std::size_t in_flight);

struct ColdStart {
  StartupTimes startup;
  Time execute{};  ///< From having the lease to holding the first result.
};

struct ColdMeasurement : Measurement {
  std::vector<ColdStart> parts;  ///< Of each of the times.
};

/// A repetition takes a lease and calls each worker once. Each comes after a `pause`. If
/// `uncached`, each has a copy of the library that differs from all before it.
ColdMeasurement measure_cold_starts(const Client& client, const Workload& workload, Time pause,
                                    bool uncached = false);

}  // namespace rfaas::bench
