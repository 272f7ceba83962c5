#include <fmt/core.h>

#include <array>

#include "benchmarks/support/benchmarker.hpp"

namespace rfaas::bench {
namespace {

constexpr const char* name = "cold_benchmarker";
constexpr std::array part_names{"connect", "submit", "spawn_connect", "initialize", "execute"};

Times parts_of(const ColdStart& start) {
  const StartupTimes& lease = start.startup;
  return {lease.connect, lease.submit, lease.spawn_connect, lease.initialize, start.execute};
}

Fields medians_of_parts(const ColdMeasurement& measurement) {
  Fields fields;
  for (std::size_t part = 0; part < part_names.size(); ++part) {
    Times times;
    times.reserve(measurement.parts.size());
    for (const ColdStart& start : measurement.parts) times.push_back(parts_of(start)[part]);
    fields.emplace_back(fmt::format("{}_median_us", part_names[part]),
                        reports::Cell(microseconds(Distribution(std::move(times)).median()), 3));
  }
  return fields;
}

int run(program::Words words) {
  Benchmarker benchmarker(
      program::CommandLine(name, "Times cold starts, from asking for a lease to its first result.")
          .option("pause", "MS", "How long to wait before each lease (default: 10)")
          .flag("uncached", "Give each lease a copy of the library that no node has seen"),
      {.repetitions = 100, .cores = 1}, words);
  const std::chrono::milliseconds pause(
      benchmarker.arguments().integer<std::int32_t>("pause", 0).value_or(10));

  ColdMeasurement measurement;
  benchmarker.with_client([&](const Client& client) {
    measurement = measure_cold_starts(client, benchmarker.workload(), pause,
                                      benchmarker.arguments().has("uncached"));
  });
  benchmarker.report(measurement, medians_of_parts(measurement));
  std::string header = "id";
  for (const char* part : part_names) header += fmt::format(",{}", part);
  benchmarker.write_stats(header, [&](std::size_t id) { return parts_of(measurement.parts[id]); });
  return 0;
}

}  // namespace
}  // namespace rfaas::bench

int main(int argc, char** argv) {
  return rfaas::program::run_main(rfaas::bench::name, argc, argv, rfaas::bench::run);
}
