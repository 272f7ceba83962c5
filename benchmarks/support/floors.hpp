#pragma once

#include "benchmarks/support/times.hpp"

/// What this machine does with no framework in the way. Each returns a median, of steps that were
/// timed one by one as calls are. Each stops early once it has run for `budget`.
namespace rfaas::bench::floors {

/// A round trip through shared memory between two processes that spin, on the first two of the
/// allowed cores. There must be two.
Time shm_spin(std::size_t repetitions, Time budget);

/// The same, but the answering process is asleep on a futex when each request comes.
Time shm_wake(std::size_t repetitions, Time budget);

/// Starting /bin/true and waiting for its end.
Time spawn(std::size_t repetitions, Time budget);

}  // namespace rfaas::bench::floors
