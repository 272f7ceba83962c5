#include <fmt/core.h>

#include <algorithm>
#include <numeric>
#include <vector>

#include "benchmarks/demo/latency.hpp"
#include "common/program/command_line.hpp"
#include "rfaas/allocator.hpp"
#include "rfaas/rfaas.hpp"

namespace rfaas::demo {
namespace {

void confirm(bool right, const std::string& what) {
  if (!right) throw std::runtime_error("wrong result: " + what);
  program::print(fmt::format("  ok  {}\n", what));
}

void reverse_text(const Lease& lease) {
  const std::string text = "sdnocesorcim ni sllac";
  std::string result(text.size(), ' ');
  result.resize(lease.function("reverse").execute(text, result));
  confirm(std::ranges::equal(text, result | std::views::reverse),
          fmt::format(R"(reverse("{}") = "{}")", text, result));
}

void square_in_parallel(const Lease& lease) {
  constexpr std::size_t count = 1'000'000;
  constexpr std::size_t slice = 10'000;
  const RdmaAllocator<double> registered{lease};
  std::vector<double, RdmaAllocator<double>> numbers(count, registered);
  std::vector<double, RdmaAllocator<double>> squares(count, registered);
  std::iota(numbers.begin(), numbers.end(), 1.0);

  const auto sizes = lease.function("square").map(chunks(numbers, slice), chunks(squares, slice));
  confirm(std::ranges::equal(numbers, squares, {}, [](double number) { return number * number; }),
          fmt::format("square of {} doubles, as a map of {} calls", count, sizes.size()));
}

void show_functions(LeaseOptions options) {
  options.cores = 2;
  options.min_cores = 1;
  const Client client = Client::local();
  const Lease lease = client.lease(options);
  program::print(fmt::format("Leased {} on this machine. Transport: {}\n\n",
                             lease.cores() == 1 ? "one worker" : "two workers",
                             to_string(lease.transport())));
  reverse_text(lease);
  square_in_parallel(lease);
}

int run(program::Words words) {
  const auto arguments =
      program::CommandLine("rfaas_demo",
                           "Runs the sample functions on this machine, and times them.")
          .positional("LIBRARY", "The sample functions, libfunctions.so")
          .option("transport", "NAME", "auto (the default), shm or tcp")
          .parse(words);
  const auto transport = arguments.choice("transport", {"auto", "shm", "tcp"}).value_or("auto");
  const LeaseOptions options{.library = *arguments.text("LIBRARY"),
                             .transport = parse_transport(transport)};
  show_functions(options);
  show_latency(options);
  return 0;
}

}  // namespace
}  // namespace rfaas::demo

int main(int argc, char** argv) {
  return rfaas::program::run_main("rfaas_demo", argc, argv, rfaas::demo::run);
}
