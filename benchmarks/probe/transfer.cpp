// A large value that one worker makes and another reads, each in a process of its own.

#include "benchmarks/probe/functions.hpp"
#include "benchmarks/probe/probes.hpp"
#include "benchmarks/support/benchmarker.hpp"

namespace rfaas::bench {

int run_transfer(program::Words words) {
  Benchmarker benchmarker(
      {"bench_probe transfer", "Times a value of --size bytes between two workers of one node."},
      {.repetitions = 5}, words);
  Workload workload = benchmarker.workload();
  workload.lease.library = probe_library();
  workload.lease.cores = 2;
  workload.lease.process_per_worker = true;
  const std::uint64_t count = std::max<std::uint64_t>(workload.size / sizeof(std::uint64_t), 1);

  benchmarker.with_client([&](const Client& client) {
    const Lease lease = client.lease(workload.lease);
    const auto make = lease.function<decltype(make_value)>("make_value").with({.worker = 0});
    const auto read = lease.function<decltype(read_value)>("read_value").with({.worker = 1});
    // The timed reader touches every page, so a mapping has its cost too. The other checks it all.
    constexpr std::uint64_t each_page = 4096 / sizeof(std::uint64_t);
    constexpr std::uint64_t each_number = 1;
    std::uint64_t first = 0;
    const auto time_transfer = [&](bool once_stored) {
      const auto value = make.submit(++first, count);
      while (once_stored && !value.wait_for(std::chrono::seconds(1))) {
      }
      const auto start = Clock::now();
      const Time since_made(read.submit(value, first, each_page).get());
      const Time since_asked = Clock::now() - start;
      read.submit(value, first, each_number).get();
      return once_stored ? since_asked : since_made;
    };
    time_transfer(false);
    Times returned;
    Times stored;
    for (std::size_t left = workload.repetitions; left > 0; --left) {
      returned.push_back(time_transfer(false));
      stored.push_back(time_transfer(true));
    }
    program::print(as_json({{"returned_us", {microseconds(Distribution(returned).median()), 3}},
                            {"stored_us", {microseconds(Distribution(stored).median()), 3}}}));
  });
  return 0;
}

}  // namespace rfaas::bench
