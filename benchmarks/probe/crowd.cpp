// Several clients, each of which calls a worker of its own as fast as it can.

#include <future>

#include "benchmarks/probe/probes.hpp"
#include "benchmarks/support/benchmarker.hpp"

namespace rfaas::bench {
namespace {

struct Caller {
  Caller(const cli::ClientFlags& flags, const Workload& workload)
      : lease(flags.connect().lease(workload.lease)),
        function(lease.function(workload.function)),
        payload(lease.pool(), workload.shape()) {}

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

  Lease lease;
  Function function;
  Payload payload;
};

}  // namespace

int run_crowd(program::Words words) {
  const Benchmarker benchmarker(
      program::CommandLine("bench_probe crowd", "Times clients that call at the same time.")
          .option("clients", "N", "Threads, each with a client and a worker (default: 4)")
          .option("seconds", "SECONDS", "How long to count their calls (default: 0.2)"),
      {.repetitions = 1}, words);
  const program::Arguments& arguments = benchmarker.arguments();
  const auto clients = arguments.integer<std::size_t>("clients", 1, 1024).value_or(4);
  const auto window = arguments.seconds("seconds", std::chrono::milliseconds(1))
                          .value_or(std::chrono::milliseconds(200));

  std::vector<Caller> callers;
  callers.reserve(clients);
  while (callers.size() < clients) {
    callers.emplace_back(benchmarker.client_flags(), benchmarker.workload());
  }
  const auto from = Clock::now() + window / 2;  // By then all have started, and settled on cores.
  std::vector<std::future<Times>> results;
  results.reserve(clients);
  for (Caller& caller : callers) {
    results.push_back(std::async(std::launch::async, &Caller::call, &caller,
                                 benchmarker.workload().call, from, from + window));
  }

  Times all;
  std::size_t fewest = std::numeric_limits<std::size_t>::max();
  for (std::future<Times>& result : results) {
    const Times times = result.get();
    all.insert(all.end(), times.begin(), times.end());
    fewest = std::min(fewest, times.size());
  }
  if (all.empty()) throw std::runtime_error("no call began in the time given");
  const auto per_second = [&](std::size_t calls) {
    return program::Cell(static_cast<double>(calls) / std::chrono::duration<double>(window).count(),
                         0);
  };
  Fields fields{{"calls_per_second", per_second(all.size())},
                {"slowest_client_calls_per_second", per_second(fewest)}};
  add_figures(fields, all);
  program::print(as_json(fields));
  return 0;
}

}  // namespace rfaas::bench
