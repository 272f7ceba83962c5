#pragma once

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
};

/// One blocking call at a time. If the workload is warm, each waits until the worker is asleep.
Measurement measure_calls(const Client& client, const Workload& workload);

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

/// A repetition takes a lease and calls each worker once. Each comes after a `pause`.
ColdMeasurement measure_cold_starts(const Client& client, const Workload& workload, Time pause);

}  // namespace rfaas::bench
