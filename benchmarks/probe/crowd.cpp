// Threads that make blocking calls as fast as they can, each on a lease of its own or all on one.

#include <future>

#include "benchmarks/probe/probes.hpp"
#include "benchmarks/support/benchmarker.hpp"

namespace rfaas::bench {
namespace {

struct CallingThread {
  CallingThread(const Lease& lease, const Workload& workload)
      : function(lease.function(workload.function)), payload(lease.pool(), workload.shape()) {}

  /// The times of the calls that began between the two moments. It calls from now on.
  Times call(const CallOptions& options, Clock::time_point from, Clock::time_point until) {
    Times times;
    std::uint64_t number = 0;
    for (auto start = Clock::now(); start < until;) {
      payload.stamp(++number);
      payload.check_stamp(function.execute(payload.input(), payload.output(), options));
      const auto end = Clock::now();
      if (start >= from) times.push_back(end - start);
      start = end;
    }
    return times;
  }

  Function function;
  CheckedPayload payload;
};

}  // namespace

int run_crowd(program::Words words) {
  const Benchmarker benchmarker(
      program::CommandLine("bench_probe crowd", "Times threads that call at the same time.")
          .option("clients", "N", "Threads, each with a client and a lease (default: 4)")
          .flag("one-lease", "Let them share one client and one lease")
          .option("seconds", "SECONDS", "How long to count their calls (default: 0.2)"),
      {.repetitions = 1, .cores = 1}, words);
  const program::Arguments& arguments = benchmarker.arguments();
  const auto clients = arguments.integer<std::size_t>("clients", 1, 1024).value_or(4);
  const auto window = arguments.seconds("seconds", std::chrono::milliseconds(1))
                          .value_or(std::chrono::milliseconds(200));

  const Workload& workload = benchmarker.workload();
  std::vector<Lease> leases;
  std::vector<CallingThread> callers;
  callers.reserve(clients);
  while (callers.size() < clients) {
    if (leases.empty() || !arguments.has("one-lease")) {
      leases.push_back(benchmarker.client_flags().connect().lease(workload.lease));
    }
    callers.emplace_back(leases.back(), workload);
  }

  // None calls before all exist, or the first would keep the last from being started.
  std::vector<std::future<Times>> results;
  results.reserve(clients);
  std::promise<Clock::time_point> start;
  const std::shared_future<Clock::time_point> from = start.get_future();
  for (CallingThread& caller : callers) {
    results.push_back(std::async(std::launch::async, [&caller, &workload, from, window] {
      return caller.call(workload.call, from.get(), from.get() + window);
    }));
  }
  start.set_value(Clock::now() + window / 2);  // By then each has found its core.

  Times all;
  std::size_t fewest = std::numeric_limits<std::size_t>::max();
  for (std::future<Times>& result : results) {
    const Times times = result.get();
    all.insert(all.end(), times.begin(), times.end());
    fewest = std::min(fewest, times.size());
  }
  if (all.empty()) throw std::runtime_error("no call began in the time given");
  const auto per_second = [&](std::size_t calls) {
    return reports::Cell(static_cast<double>(calls) / std::chrono::duration<double>(window).count(),
                         0);
  };
  Fields fields{{"calls_per_second", per_second(all.size())},
                {"slowest_client_calls_per_second", per_second(fewest)},
                {"slowest_share",
                 {static_cast<double>(fewest * clients) / static_cast<double>(all.size()), 3}}};
  add_figures(fields, all);
  program::print(as_json(fields));
  return 0;
}

}  // namespace rfaas::bench
