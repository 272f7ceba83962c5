// How short may a function be and still be worth offloading? The caller has two calls to make. It
// makes both itself, or gives one to a worker meanwhile, which at best doubles its speed.

#include <algorithm>
#include <cmath>
#include <vector>

#include <rfaas/rfaas.hpp>

#include "support/report.hpp"
#include "work.hpp"

namespace {

constexpr double efficient = 1.8;

struct Point {
  double function_us;
  double speed_up;
};

/// The mean over a batch that lasts about a millisecond.
template <class Action>
double microseconds_each(Action action) {
  for (std::size_t count = 1;; count *= 2) {
    const double ms = example::milliseconds_of([&] {
      for (std::size_t i = 0; i < count; ++i) action();
    });
    if (ms >= 0.5 && count >= 4) return 1000 * ms / static_cast<double>(count);
  }
}

/// Batches of the two take turns, so that both meet the machine in the same state.
template <class Local, class Offloaded>
Point measure(std::size_t repetitions, Local local, Offloaded offloaded) {
  std::vector<double> lengths;
  std::vector<double> speed_ups;
  while (lengths.size() < repetitions) {
    const double local_us = microseconds_each(local);
    lengths.push_back(local_us / 2);
    speed_ups.push_back(local_us / microseconds_each(offloaded));
  }
  return {example::median(lengths), example::median(speed_ups)};
}

/// The shortest function that reaches this speed-up, as do the next three.
double shortest(const std::vector<Point>& points, double speed_up) {
  const auto found =
      std::ranges::search_n(points, 4, speed_up, std::ranges::greater_equal(), &Point::speed_up);
  return found.empty() ? NAN : found.front().function_us;
}

int run(const example::Flags& flags) {
  const std::size_t size = flags.number("size", 8, 1 << 28);
  if (size % 8 != 0) throw example::UsageError("--size takes a multiple of 8");
  const auto longest_us = static_cast<double>(flags.number("longest", 1, 1'000'000));
  const std::size_t repetitions = flags.number("repetitions", 1, 1000);
  const std::chrono::milliseconds hot_timeout(flags.number("hot-timeout", 0, 60'000));

  const rfaas::Lease lease = flags.client().lease(
      {.library = example::library(), .transport = flags.transport(), .hot_timeout = hot_timeout});
  const rfaas::Function remote_work = lease.function("work");
  std::vector<std::uint64_t, rfaas::RdmaAllocator<std::uint64_t>> in(size / 8, lease);
  auto theirs = in;
  std::vector<std::uint64_t> mine(in.size());
  std::vector<std::uint64_t> also_mine(in.size());

  // The input is written again each time, or it would already be in the worker's cache.
  std::uint64_t steps = 0;
  const auto both_here = [&] {
    std::ranges::fill(in, steps);
    work(in, also_mine);
    work(in, mine);
  };
  const auto one_offloaded = [&] {
    std::ranges::fill(in, steps);
    rfaas::Future call = remote_work.async(in, theirs);
    work(in, mine);
    call.get();
  };

  std::vector<Point> points;
  do {
    steps += steps / 8 + 8;
    points.push_back(measure(repetitions, both_here, one_offloaded));
    example::check_against_local(std::ranges::equal(theirs, mine));
  } while (std::isnan(shortest(points, efficient)) && points.back().function_us < longest_us);

  in[0] = 0;
  std::vector<double> round_trips(repetitions);
  for (double& us : round_trips) us = microseconds_each([&] { remote_work.execute(in, theirs); });

  example::report(flags, {{"transport", to_string(lease.transport())},
                          {"size", size},
                          {"round_trip_us", example::median(round_trips)},
                          {"break_even_us", shortest(points, 1)},
                          {"efficient_us", shortest(points, efficient)},
                          {"longest_us", points.back().function_us},
                          {"speed_up_of_longest", points.back().speed_up}});
  return 0;
}

}  // namespace

int main(int argc, char** argv) {
  const example::Usage usage{
      "Finds the shortest function for which offloading pays.",
      {{"size", "BYTES", "Of the input, and of the output", "8"},
       {"hot-timeout", "MS", "How long the worker spins after a call", "100"},
       {"longest", "MICROSECONDS", "Try no function much longer than this", "10000"},
       {"repetitions", "N", "Timed batches for each length", "15"}}};
  return example::run(argc, argv, usage, run);
}
