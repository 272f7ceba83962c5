// Steps in which every core runs one short call, and the next step waits for them all.

#include <array>
#include <atomic>
#include <thread>

#include "benchmarks/probe/probes.hpp"
#include "benchmarks/support/benchmarker.hpp"
#include "benchmarks/support/churn.hpp"
#include "benchmarks/support/cores.hpp"

namespace rfaas::bench {
namespace {

/// The work of one call, sized on this machine while nothing else of the probe runs.
class SizedWork {
 public:
  explicit SizedWork(Time wanted)
      : length_(static_cast<std::uint64_t>(trial_length * wanted / time_alone(trial_length))),
        time_(time_alone(length_)),
        offset_(churn(0, length_)),
        factor_(churn(1, length_) - offset_) {}

  [[nodiscard]] std::uint64_t length() const { return length_; }
  [[nodiscard]] Time time() const { return time_; }

  /// The result is a linear function of the seed, so checking it takes no time from the cores.
  void check(std::uint64_t seed, std::uint64_t result) const {
    if (result != factor_ * seed + offset_) throw std::runtime_error("wrong result of churn");
  }

 private:
  static constexpr std::int64_t trial_length = 50'000;

  static Time time_alone(std::uint64_t length) {
    const auto run = [&] { churn(0, length); };
    return Distribution(time_steps(200, std::chrono::seconds(1), Time::zero(), run)).median();
  }

  std::uint64_t length_;
  Time time_;
  std::uint64_t offset_;
  std::uint64_t factor_;
};

Time time_steps_of_calls(const Lease& lease, const SizedWork& work, const Workload& workload) {
  struct Part {
    std::array<std::uint64_t, 2> in{};
    std::array<std::uint64_t, 1> out{};
    Future call;
  };
  const Function function = lease.function("churn");
  std::vector<Part> parts(lease.cores());
  std::uint64_t seed = 0;
  const auto start = Clock::now();
  for (std::size_t step = 0; step < workload.repetitions; ++step) {
    for (Part& part : parts) {
      part.in = {++seed, work.length()};
      part.call = function.async(part.in, part.out, workload.call);
    }
    for (Part& part : parts) {
      std::exchange(part.call, {}).get();
      work.check(part.in[0], part.out[0]);
    }
  }
  return Clock::now() - start;
}

/// The floor: a thread is bound to each core, and spins until all have finished the step.
Time time_steps_of_threads(const std::vector<unsigned>& cores, const SizedWork& work,
                           std::size_t steps) {
  std::atomic<std::size_t> arrivals = 0;
  const auto take_part = [&](unsigned core) -> Time {
    const CoreBinding bound({core});
    const auto join = [&](std::size_t step) {
      ++arrivals;
      while (arrivals < (step + 1) * cores.size()) {
      }
    };
    join(0);
    const auto start = Clock::now();
    for (std::size_t step = 1; step <= steps; ++step) {
      work.check(step, churn(step, work.length()));
      join(step);
    }
    return Clock::now() - start;
  };
  std::vector<std::jthread> others;
  for (const unsigned core : std::span(cores).subspan(1)) others.emplace_back(take_part, core);
  return take_part(cores.front());
}

}  // namespace

int run_fork_join(program::Words words) {
  Benchmarker benchmarker(
      program::CommandLine("bench_probe fork-join",
                           "Times steps of one call on each core that this process may use.")
          .option("work", "MICROSECONDS", "How long the function takes alone (default: 50)")
          .flag("bare", "Run the function on threads bound to cores, with no lease"),
      {.repetitions = 5000}, words);
  const program::Arguments& arguments = benchmarker.arguments();
  const std::vector<unsigned> cores = allowed_cores();
  Workload workload = benchmarker.workload();
  workload.lease.library = probe_library();
  workload.lease.cores = static_cast<unsigned>(cores.size());
  const SizedWork work(
      std::chrono::microseconds(arguments.integer<unsigned>("work", 1, 1'000'000).value_or(50)));

  Time elapsed{};
  if (arguments.has("bare")) {
    elapsed = time_steps_of_threads(cores, work, workload.repetitions);
  } else {
    benchmarker.with_client([&](const Client& client) {
      elapsed = time_steps_of_calls(client.lease(workload.lease), work, workload);
    });
  }
  const double step_us = microseconds(elapsed) / static_cast<double>(workload.repetitions);
  program::print(as_json({{"cores", cores.size()},
                          {"function_us", {microseconds(work.time()), 3}},
                          {"step_us", {step_us, 3}},
                          {"function_share", {microseconds(work.time()) / step_us, 3}}}));
  return 0;
}

}  // namespace rfaas::bench
