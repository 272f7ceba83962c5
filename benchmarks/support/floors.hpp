#pragma once

#include "benchmarks/support/times.hpp"

/// What this machine does with no framework in the way. Each is timed by `time_steps`.
namespace rfaas::bench::floors {

/// A round trip through shared memory between two processes that spin, on the first and the last of
/// the allowed cores. There must be two.
Times shm_spin(std::size_t repetitions, Time budget);

/// The same, but the answering process is asleep on a futex when each request comes.
Times shm_wake(std::size_t repetitions, Time budget);

/// One memcpy of `size` bytes between the same two buffers.
Times copy(std::size_t size, std::size_t repetitions, Time budget);

/// Starting /bin/true and waiting for its end.
Times spawn(std::size_t repetitions, Time budget);

}  // namespace rfaas::bench::floors
