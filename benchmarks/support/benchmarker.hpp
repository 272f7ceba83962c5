#pragma once

#include <filesystem>
#include <functional>
#include <string_view>

#include "benchmarks/support/measure.hpp"
#include "benchmarks/support/report.hpp"
#include "cli/client_flags.hpp"

namespace rfaas::bench {

/// What the benchmarkers share: their flags, their settings files and their reports.
class Benchmarker {
 public:
  /// What holds when neither a flag nor the settings file says otherwise.
  struct Defaults {
    std::size_t repetitions = 0;
    unsigned cores = 0;  ///< 0 for a program that always leases one, and has no --cores.
  };

  /// `command_line` has the program's own flags. Throws as CommandLine::parse and the loaders do.
  Benchmarker(program::CommandLine command_line, const Defaults& defaults, program::Words words);

  [[nodiscard]] const program::Arguments& arguments() const { return arguments_; }
  [[nodiscard]] const Workload& workload() const { return workload_; }
  [[nodiscard]] const cli::ClientFlags& client_flags() const { return client_; }

  /// Runs `measure` with a client that is placed as the flags say.
  void with_client(const std::function<void(const Client&)>& measure);

  /// Prints the common fields and then `more`, as lines or as JSON.
  void report(const Measurement& measurement, const Fields& more) const;

  /// If --output-stats was given, writes `header`, and each repetition's number and `columns`.
  void write_stats(std::string_view header, const std::function<Times(std::size_t)>& columns) const;
  void write_stats(const Measurement& measurement) const;

 private:
  program::Arguments arguments_;
  cli::ClientFlags client_;
  std::filesystem::path stats_file_;
  Workload workload_;
  bool client_bound_ = false;
};

}  // namespace rfaas::bench
