// The caller of smooth.c and of smooth.f90. A function's language makes no difference to it.

#include <algorithm>
#include <cmath>
#include <vector>

#include <rfaas/rfaas.hpp>

#include "support/report.hpp"

extern "C" void moving_average(const double* in, std::size_t count, double* out);

namespace {

int run(const example::Flags& flags) {
  const std::size_t count = flags.number("values", 1, 250'000'000);
  const rfaas::Lease lease = flags.client().lease({.library = example::library(),
                                                   .transport = flags.transport(),
                                                   .hot_timeout = example::hot_timeout});
  const rfaas::Function smooth = lease.function("smooth");

  std::vector<double, rfaas::RdmaAllocator<double>> signal(count, lease);
  for (double time = 0; double& value : signal) value = std::sin(++time);
  auto smoothed = signal;
  std::vector<double> local(count);
  const example::Comparison times = example::compare(
      3, [&] { moving_average(signal.data(), count, local.data()); },
      [&] { smooth.execute(signal, smoothed); });

  example::check_against_local(std::ranges::equal(smoothed, local));
  example::report(flags, {{"values", count},
                          {"transport", to_string(lease.transport())},
                          {"local_ms", times.local_ms},
                          {"offloaded_ms", times.offloaded_ms}});
  return 0;
}

}  // namespace

int main(int argc, char** argv) {
  const example::Usage usage{"Takes the moving average of a signal on a worker, and here.",
                             {{"values", "N", "The length of the signal", "100000"}}};
  return example::run(argc, argv, usage, run);
}
