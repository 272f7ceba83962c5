#include <fmt/core.h>

#include <functional>
#include <optional>
#include <vector>

#include "benchmarks/memory/sections.hpp"
#include "common/program/command_line.hpp"
#include "rdmalib/transport/devices.hpp"

namespace rfaas::bench {
namespace {

using reports::Table;

struct MemoryBenchmark {
  std::string name;
  std::string title;
  std::function<Table()> measure;  ///< Empty if it needs an RDMA device and there is none.
};

std::optional<std::string> first_rdma_address() {
  for (const rdmalib::NetworkAddress& address : rdmalib::network_addresses()) {
    if (address.up && !address.rdma_device.empty()) return address.ip_address;
  }
  return std::nullopt;
}

std::vector<MemoryBenchmark> chosen_sections(const program::Arguments& arguments) {
  constexpr std::size_t mib = std::size_t{1} << 20;
  const unsigned runs = arguments.integer<unsigned>("repetitions", 1, 1000).value_or(5);
  const std::size_t largest = arguments.size("largest", mib, mib << 30).value_or(1024 * mib);
  std::function<Table()> registration;
  if (const auto address = first_rdma_address()) {
    registration = [=] { return measure_registration(runs, *address); };
  }
  std::vector<MemoryBenchmark> sections{
      {"allocation", "Allocate plus free", [=] { return measure_allocation(runs); }},
      {"registration", "A registered buffer, from a pool or registered alone", registration},
      {"placement", "Making a pool, and making it plus writing all of it",
       [=] { return measure_placement(runs, largest); }},
      {"pins", "Looking a range up among overlapping pins", [=] { return measure_pins(runs); }}};

  if (const auto only =
          arguments.choice("only", {"allocation", "registration", "placement", "pins"})) {
    std::erase_if(sections, [&](const MemoryBenchmark& section) { return section.name != *only; });
    if (!sections.front().measure) {
      throw std::runtime_error("cannot measure registration: this machine has no RDMA device up");
    }
  }
  return sections;
}

int run(program::Words words) {
  const program::Arguments arguments =
      program::CommandLine("memory_benchmarker", "Times memory pools and pins.")
          .option("only", "PART", "allocation, registration, placement or pins (default: all)")
          .option("repetitions", "N", "Runs to take each median from (default 5)")
          .option("largest", "SIZE", "The largest pool to place (default 1GiB)")
          .flag("json", "Print one JSON object, with an array of rows for each part")
          .parse(words);

  std::string members;
  for (const MemoryBenchmark& section : chosen_sections(arguments)) {
    if (arguments.has("json")) {
      members += fmt::format("{}\"{}\": {}", members.empty() ? "" : ", ", section.name,
                             section.measure ? section.measure().json() : "null");
    } else {
      program::print(section.title + "\n");
      program::print(section.measure ? section.measure().text() + "\n"
                                     : "Not measured: this machine has no RDMA device up.\n\n");
    }
  }
  if (arguments.has("json")) program::print("{" + members + "}\n");
  return 0;
}

}  // namespace
}  // namespace rfaas::bench

int main(int argc, char** argv) {
  return rfaas::program::run_main("memory_benchmarker", argc, argv, rfaas::bench::run);
}
