// The time and the memory of a stencil of very many tasks, two cells wide on two workers.

#include <unistd.h>

#include <deque>

#include "benchmarks/probe/functions.hpp"
#include "benchmarks/probe/gate.hpp"
#include "benchmarks/probe/probes.hpp"
#include "benchmarks/support/benchmarker.hpp"

namespace rfaas::bench {
namespace {

class TwoCells {
 public:
  explicit TwoCells(const Lease& lease)
      : update_(lease.function<decltype(update_cell)>("update_cell")),
        left_(lease.put(std::uint64_t{1})),
        right_(lease.put(std::uint64_t{2})) {}

  /// Submits two tasks, and returns one of them.
  const Ref<std::uint64_t>& step() {
    Ref<std::uint64_t> left = update_.submit(left_, right_);
    right_ = update_.submit(right_, left_);
    left_ = std::move(left);
    ++steps_;
    return left_;
  }

  /// Waits for the last step, and returns when it had ended. Throws if its values are wrong.
  Clock::time_point finish() {
    const std::pair result(left_.get(), right_.get());
    const auto end = Clock::now();
    std::pair<std::uint64_t, std::uint64_t> cells(1, 2);
    for (std::size_t step = 0; step < steps_; ++step) {
      cells = {update_cell(cells.first, cells.second), update_cell(cells.second, cells.first)};
    }
    if (result != cells) throw std::runtime_error("wrong result of the stencil");
    return end;
  }

 private:
  TypedFunction<decltype(update_cell)> update_;
  Ref<std::uint64_t> left_;
  Ref<std::uint64_t> right_;
  std::size_t steps_ = 0;
};

/// The client and its workers, which must be on this machine. A pending task may be with either.
class LeaseProcesses {
 public:
  explicit LeaseProcesses(const Lease& lease) {
    const auto process = lease.function<decltype(own_process)>("own_process");
    for (unsigned worker = 0; worker < lease.workers(); ++worker) {
      processes_.push_back(process.with({.worker = worker})());
    }
  }

  [[nodiscard]] std::uint64_t resident_kib() const { return sum_of("VmRSS:"); }
  [[nodiscard]] std::uint64_t peak_kib() const { return sum_of("VmHWM:"); }

 private:
  [[nodiscard]] std::uint64_t sum_of(std::string_view label) const {
    std::uint64_t sum = 0;
    for (const std::int64_t process : processes_) sum += proc_figure(process, "status", label);
    return sum;
  }

  std::vector<std::int64_t> processes_{::getpid()};
};

reports::Cell per_task(double total, std::size_t steps) {
  return {total / static_cast<double>(2 * steps), 4};
}

/// Both workers are kept busy until every task has been submitted.
Fields run_all_pending(const Lease& lease, std::size_t steps) {
  const LeaseProcesses processes(lease);
  TwoCells cells(lease);
  Gate first(lease, {.worker = 0});
  Gate second(lease, {.worker = 1});
  const std::uint64_t before_kib = processes.resident_kib();

  const auto start = Clock::now();
  for (std::size_t step = 0; step < steps; ++step) cells.step();
  const auto submitted = Clock::now();
  first.open();
  second.open();
  const auto end = cells.finish();

  const auto grown = static_cast<double>(1024 * (processes.peak_kib() - before_kib));
  return {{"task_us", per_task(microseconds(end - start), steps)},
          {"submit_us", per_task(microseconds(submitted - start), steps)},
          {"task_bytes", per_task(grown, steps)}};
}

/// The caller stays at most `window` steps ahead.
Fields run_in_window(const Lease& lease, std::size_t steps, std::size_t window) {
  const LeaseProcesses processes(lease);
  TwoCells cells(lease);
  std::deque<Ref<std::uint64_t>> ahead;
  std::uint64_t early_kib = 0;

  const auto start = Clock::now();
  for (std::size_t step = 0; step < steps; ++step) {
    if (ahead.size() == window) {
      ahead.front().get();
      ahead.pop_front();
    }
    ahead.push_back(cells.step());
    if (step == steps / 10) early_kib = processes.peak_kib();
  }
  const auto end = cells.finish();
  return {{"task_us", per_task(microseconds(end - start), steps)},
          {"early_kib", early_kib},
          {"late_kib", processes.peak_kib()}};
}

}  // namespace

int run_many_tasks(program::Words words) {
  Benchmarker benchmarker(
      program::CommandLine("bench_probe many-tasks",
                           "Runs a stencil of --repetitions tasks on two workers of this machine.")
          .option("window", "STEPS", "How far to run ahead (default: all are pending at once)"),
      {.repetitions = 1'000'000}, words);
  Workload workload = benchmarker.workload();
  workload.lease.library = probe_library();
  workload.lease.cores = 2;
  workload.lease.process_per_worker = true;
  const std::size_t steps = (workload.repetitions + 1) / 2;
  const auto window = benchmarker.arguments().integer<std::size_t>("window", 1);

  benchmarker.with_client([&](const Client& client) {
    const Lease lease = client.lease(workload.lease);
    program::print(
        as_json(window ? run_in_window(lease, steps, *window) : run_all_pending(lease, steps)));
  });
  return 0;
}

}  // namespace rfaas::bench
