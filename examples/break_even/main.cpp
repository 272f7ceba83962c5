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

/// The shortest function from which on all that were tried reach this speed-up.
double shortest(const std::vector<Point>& points, double speed_up) {
  double found = NAN;
  for (auto point = points.rbegin(); point != points.rend() && point->speed_up >= speed_up;
       ++point) {
    found = point->function_us;
  }
  return found;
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

  // The input is written anew each time, or it would already be in the worker's cache.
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
  const auto median_us = [&](auto action) {
    std::vector<double> batches(repetitions);
    std::ranges::generate(batches, [&] { return microseconds_each(action); });
    return example::median(batches);
  };
  const double round_trip_us = median_us([&] { remote_work.execute(in, theirs); });

  // Each function is an eighth longer than the last. Four efficient ones in a row end the search.
  std::vector<Point> points;
  for (int in_a_row = 0;
       in_a_row < 4 && (points.empty() || points.back().function_us < longest_us);) {
    steps += steps / 8 + 8;
    const double local_us = median_us(both_here);
    points.push_back({local_us / 2, local_us / median_us(one_offloaded)});
    example::check_against_local(std::ranges::equal(theirs, mine));
    in_a_row = points.back().speed_up >= efficient ? in_a_row + 1 : 0;
  }

  example::report(flags, {{"transport", to_string(lease.transport())},
                          {"size", size},
                          {"round_trip_us", round_trip_us},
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
       {"repetitions", "N", "Timed batches for each length", "9"}}};
  return example::run(argc, argv, usage, run);
}
