#include "benchmarks/support/benchmarker.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "base/os/installation.hpp"
#include "benchmarks/support/cores.hpp"
#include "common/settings/benchmark.hpp"
#include "common/settings/device_database.hpp"
#include "common/settings/executors_database.hpp"

namespace rfaas::bench {
namespace {

namespace fs = std::filesystem;

constexpr std::uint64_t largest_size = std::uint64_t{1} << 46;

program::Arguments parse(program::CommandLine& command_line, const Benchmarker::Defaults& defaults,
                         program::Words words) {
  if (defaults.cores != 0) {
    command_line.option("cores", "N",
                        fmt::format("Workers to lease (default: {})", defaults.cores));
  }
  command_line.option("functions", "LIBRARY", "The shared library (default: the sample functions)")
      .option("name", "FUNCTION", "The function to call (default: echo)")
      .option("s,size", "SIZE", "Bytes of input (default: 8)")
      .option("max-output", "SIZE", "Room for the result (default: as much as the input)")
      .option("repetitions", "N",
              fmt::format("How many to time (default: {})", defaults.repetitions))
      .option(
          "hot-timeout", "MS",
          fmt::format("How long a worker spins after a call: -1 for ever, 0 never (default: {})",
                      LeaseOptions{}.hot_timeout.count()))
      .option("timeout", "SECONDS", "Give each call this deadline (default: none)")
      .flag("pin", "Bind the client and each worker to a core of its own")
      .flag("json", "Print one JSON object")
      .option("output-stats", "FILE", "Write each repetition's time as CSV, in nanoseconds")
      .option("c,config", "FILE", "Benchmark settings, which the flags override")
      .option("device-database", "FILE", "Where the settings' rdma_device is looked up");
  return cli::add_client_flags(command_line).parse(words);
}

fs::path library_of(const program::Arguments& arguments) {
  if (arguments.has("functions")) return cli::file_flag(arguments, "functions");
  const fs::path root = base::installation_root();
  const fs::path installed = root / "libexec/rfaas" / sample_library;
  return fs::exists(installed) ? installed : root / "examples" / sample_library;
}

unsigned cores_of(const program::Arguments& arguments, const settings::BenchmarkSettings& file,
                  unsigned by_default) {
  if (by_default == 0) return 1;
  const auto asked = arguments.integer<unsigned>("cores", 0, settings::max_node_cores).value_or(0);
  return asked != 0 ? asked : file.cores.value_or(by_default);
}

Workload workload_of(const program::Arguments& arguments, const settings::BenchmarkSettings& file,
                     const Benchmarker::Defaults& defaults) {
  // No nested braces: GCC 12 destroys the inner object twice if a later initialiser throws.
  Workload workload;
  workload.lease.library = library_of(arguments);
  workload.lease.cores = cores_of(arguments, file, defaults.cores);
  workload.lease.memory_mib = file.memory_mib;
  workload.lease.pin_threads = arguments.has("pin") || file.pin_threads;
  workload.function = arguments.text("name").value_or("echo");
  workload.size = arguments.size("size", 0, largest_size).value_or(8);
  auto& hot_timeout = workload.lease.hot_timeout;
  hot_timeout = file.hot_timeout.value_or(hot_timeout);
  if (const auto asked = arguments.integer<std::int32_t>("hot-timeout", -1)) {
    hot_timeout = std::chrono::milliseconds(*asked);
  }
  // Classic functions that were written for the original store a word whatever the input's size.
  workload.output_room = arguments.size("max-output", 0, largest_size)
                             .value_or(std::max<std::size_t>(workload.size, 8));
  workload.repetitions = arguments.integer<std::size_t>("repetitions", 1, 1'000'000'000)
                             .value_or(file.repetitions.value_or(defaults.repetitions));
  workload.warmup_repetitions = file.warmup_repetitions.value_or(warmup_for(workload.repetitions));
  workload.call.timeout = arguments.seconds("timeout", std::chrono::milliseconds(1));
  return workload;
}

}  // namespace

Benchmarker::Benchmarker(program::CommandLine command_line, const Defaults& defaults,
                         program::Words words)
    : arguments_(parse(command_line, defaults, words)),
      stats_file_(cli::file_flag(arguments_, "output-stats")) {
  const fs::path config = cli::file_flag(arguments_, "config");
  const auto file =
      config.empty() ? settings::BenchmarkSettings{} : settings::load_benchmark_settings(config);
  const fs::path devices = cli::file_flag(arguments_, "device-database");
  client_ = cli::read_client_flags(
      arguments_, file.resource_manager,
      {file.transport_settings, settings::device_settings(file.rdma_device, devices)});
  workload_ = workload_of(arguments_, file, defaults);
  workload_.lease.transport = client_.transport;

  const std::string source = settings::device_address(file.rdma_device, devices);
  if (!file.rdma_device.empty()) client_.options.source_address = source;
  if (!stats_file_.empty()) cli::check_writable(stats_file_);
}

void Benchmarker::with_client(const std::function<void(const Client&)>& measure) {
  try {
    const PlacedClient client(client_, workload_.lease);
    client_bound_ = client.is_bound();
    measure(client.get());
  } catch (const Error& error) {
    cli::throw_with_advice(error);
  }
}

void Benchmarker::report(const Measurement& measurement, const Fields& more) const {
  Fields fields{
      {"function", workload_.function}, {"transport", to_string(measurement.transport)},
      {"size", workload_.size},         {"repetitions", workload_.repetitions},
      {"cores", workload_.lease.cores}, {"hot_timeout_ms", workload_.lease.hot_timeout.count()},
      {"pinned", client_bound_},        {"checked", workload_.shape().sample != Sample::Unknown}};
  add_figures(fields, measurement.times);
  fields.emplace_back("calls_per_second", reports::Cell(measurement.calls_per_second, 2));
  if (measurement.sleeps_per_call) {
    fields.emplace_back("sleeps_per_call", reports::Cell(*measurement.sleeps_per_call, 3));
  }
  fields.insert(fields.end(), more.begin(), more.end());
  program::print(arguments_.has("json") ? as_json(fields) : as_lines(fields));
}

void Benchmarker::write_stats(std::string_view header,
                              const std::function<Times(std::size_t)>& columns) const {
  if (!stats_file_.empty()) write_csv(stats_file_, header, workload_.repetitions, columns);
}

void Benchmarker::write_stats(const Measurement& measurement) const {
  if (!stats_file_.empty()) write_csv(stats_file_, measurement.times);
}

}  // namespace rfaas::bench
