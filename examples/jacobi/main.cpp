// State in the workers, and calls of a few microseconds. Each worker gets its rows of the matrix
// once. An iteration sends it only the vector, while the caller computes the first rows itself.

#include <algorithm>
#include <cmath>
#include <numeric>
#include <random>
#include <vector>

#include <rfaas/rfaas.hpp>

#include "rows.hpp"
#include "support/report.hpp"

namespace {

/// A random, diagonally dominant system Ax = b whose solution is 1, 2, 3..., in the form that
/// `multiply` takes: M is I - A, with each equation scaled so that A's diagonal is 1.
std::vector<double> random_system(std::size_t unknowns) {
  std::mt19937_64 random(unknowns);
  std::vector<double> solution(unknowns);
  std::iota(solution.begin(), solution.end(), 1.0);
  std::vector<double> rows(unknowns * (unknowns + 1));
  for (std::size_t i = 0; i < unknowns; ++i) {
    const std::span row(&rows[i * (unknowns + 1)], unknowns);
    for (double& value : row) value = std::uniform_real_distribution(0.1, 1.0)(random);
    row[i] = 0;
    const double scale = -0.8 / std::reduce(row.begin(), row.end());
    for (double& value : row) value *= scale;
    rows[i * (unknowns + 1) + unknowns] =
        solution[i] - std::transform_reduce(row.begin(), row.end(), solution.begin(), 0.0);
  }
  return rows;
}

/// The part of `values` that falls to one core, if they are `width` values for each unknown.
template <class T>
std::span<T> part(std::span<T> values, unsigned core, unsigned cores, std::size_t width = 1) {
  const std::size_t unknowns = values.size() / width;
  const std::size_t first = unknowns * core / cores;
  return values.subspan(first * width, (unknowns * (core + 1) / cores - first) * width);
}

bool close(double a, double b) { return std::abs(a - b) < 1e-7; }

/// Steps from 0 until `x` has converged, and returns how many steps that took.
template <class Vector, class Step>
std::size_t solve(Vector& x, Step step) {
  std::ranges::fill(x, 0.0);
  Vector next = x;
  for (std::size_t iterations = 1; iterations <= 1000; ++iterations) {
    step(std::span<const double>(x), std::span(next));
    x.swap(next);
    if (std::ranges::equal(x, next, close)) return iterations;
  }
  throw std::runtime_error("the iteration does not converge");
}

int run(const example::Flags& flags) {
  const unsigned cores = flags.cores(2);
  const std::size_t unknowns = flags.number("unknowns", cores, 100'000);
  const std::size_t repetitions = flags.number("repetitions", 1, 1000);
  const std::vector<double> system = random_system(unknowns);
  const auto rows = [&](unsigned core) {
    return part(std::span(system), core, cores, unknowns + 1);
  };

  rfaas::Lease lease = flags.client().lease({.library = example::library(),
                                             .cores = cores - 1,
                                             .transport = flags.transport(),
                                             .hot_timeout = example::hot_timeout});
  const auto keep = lease.function<void(std::vector<double>)>("keep");
  const double setup_ms = example::milliseconds_of(
      [&] { lease.on_worker_start([keep, rows](unsigned worker) { keep(rows(worker + 1)); }); });

  const rfaas::Function step = lease.function("step");
  const auto offloaded_step = [&](std::span<const double> x, std::span<double> next) {
    std::vector<rfaas::Future> calls(cores - 1);
    for (unsigned core = 1; core < cores; ++core) {
      calls[core - 1] =
          step.async(x, part(next, core, cores), {.worker = core - 1, .needs_state = true});
    }
    multiply(rows(0), x, part(next, 0, cores));
    for (rfaas::Future& call : calls) call.get();
  };
  const auto openmp_step = [&](std::span<const double> x, std::span<double> next) {
#pragma omp parallel for num_threads(cores) schedule(static)
    for (unsigned core = 0; core < cores; ++core) multiply(rows(core), x, part(next, core, cores));
  };

  std::vector<double> local_x(unknowns);
  std::vector<double, rfaas::RdmaAllocator<double>> x(unknowns, lease);
  std::size_t iterations = 0;
  const example::Comparison times = example::compare(
      repetitions, [&] { solve(local_x, openmp_step); },
      [&] { iterations = solve(x, offloaded_step); });

  example::check_against_local(std::ranges::equal(x, local_x, close));
  double error = 0;
  for (double exact = 0; const double value : x) error = std::max(error, std::abs(value - ++exact));
  example::report_against_openmp(flags,
                                 {{"unknowns", unknowns},
                                  {"iterations", iterations},
                                  {"largest_error", error},
                                  {"transport", to_string(lease.transport())},
                                  {"cores", std::size_t{cores}},
                                  {"setup_ms", setup_ms}},
                                 times);
  return 0;
}

}  // namespace

int main(int argc, char** argv) {
  const example::Usage usage{
      "Solves a dense linear system with leased workers, and with OpenMP on as many cores.",
      {{"unknowns", "N", "The size of the system", "500"},
       {"cores", "N", "The caller and N - 1 workers, or N threads", example::cores_here(2)},
       {"repetitions", "N", "Timed runs of each, after the first", "11"}}};
  return example::run(argc, argv, usage, run);
}
