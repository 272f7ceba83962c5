// An MPI program whose ranks each lease workers of their own. rFaaS knows nothing of MPI: its
// threads make no MPI call, so MPI_THREAD_FUNNELED is enough.

#include <mpi.h>

#include <algorithm>
#include <numeric>
#include <vector>

#include <rfaas/rfaas.hpp>

#include "count.hpp"
#include "support/report.hpp"

namespace {

/// The ranks take turns, since larger numbers take longer.
std::vector<Interval> intervals_of(std::uint64_t rank, std::uint64_t ranks, std::uint64_t limit) {
  const std::uint64_t length = limit / (ranks * 256) + 1;
  std::vector<Interval> intervals;
  for (std::uint64_t first = rank * length; first < limit; first += ranks * length) {
    intervals.push_back({first, std::min(first + length, limit)});
  }
  return intervals;
}

std::uint64_t sum_over_ranks(std::span<const std::uint64_t> counts) {
  std::uint64_t sum = std::reduce(counts.begin(), counts.end());
  MPI_Allreduce(MPI_IN_PLACE, &sum, 1, MPI_UINT64_T, MPI_SUM, MPI_COMM_WORLD);
  return sum;
}

int run(const example::Flags& flags) {
  const std::size_t limit = flags.number("below", 0, 1'000'000'000'000);
  const rfaas::LeaseOptions wanted{
      .library = example::library(), .cores = flags.cores(), .transport = flags.transport()};

  int threading = 0;
  int rank = 0;
  int ranks = 0;
  MPI_Init_thread(nullptr, nullptr, MPI_THREAD_FUNNELED, &threading);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &ranks);
  const std::vector<Interval> intervals =
      intervals_of(static_cast<std::uint64_t>(rank), static_cast<std::uint64_t>(ranks), limit);

  const rfaas::Lease lease = flags.client().lease(wanted);
  std::vector<std::uint64_t> local_counts(intervals.size());
  std::vector<std::uint64_t> counts(intervals.size());
  std::uint64_t primes = 0;
  MPI_Barrier(MPI_COMM_WORLD);
  const double local_ms = example::milliseconds_of([&] {
    count_primes(intervals, local_counts);
    sum_over_ranks(local_counts);
  });
  const double offloaded_ms = example::milliseconds_of([&] {
    lease.function("count_primes").map(rfaas::chunks(intervals, 1), rfaas::chunks(counts, 1));
    primes = sum_over_ranks(counts);
  });
  example::check_against_local(counts == local_counts);

  if (rank == 0) {
    example::report(flags, {{"below", limit},
                            {"primes", primes},
                            {"ranks", static_cast<std::size_t>(ranks)},
                            {"transport", to_string(lease.transport())},
                            {"workers_per_rank", std::size_t{lease.cores()}},
                            {"local_ms", local_ms},
                            {"offloaded_ms", offloaded_ms}});
  }
  return 0;
}

}  // namespace

int main(int argc, char** argv) {
  const example::Usage usage{
      "Counts primes under mpirun: in the ranks, and then on workers that each rank leases.",
      {{"below", "N", "Count those below this number", "10000000"},
       {"cores", "N", "Workers for each rank", "1"}}};
  const int status = example::run(argc, argv, usage, run);

  int started = 0;
  MPI_Initialized(&started);
  if (started == 0) return status;
  // The other ranks would wait for ever for one that has failed.
  if (status != 0) MPI_Abort(MPI_COMM_WORLD, status);
  return MPI_Finalize();
}
