#pragma once

#include "benchmarks/task_bench/sweep.hpp"
#include "cli/client_flags.hpp"

namespace rfaas::task_bench {

void sweep_rfaas(const Sweep& sweep, const cli::ClientFlags& flags);

void sweep_openmp(const Sweep& sweep);

/// Becomes mpirun, whose ranks get `words`. `transport` is shm or tcp.
[[noreturn]] void sweep_mpi(unsigned ranks, Transport transport, program::Words words);

}  // namespace rfaas::task_bench
