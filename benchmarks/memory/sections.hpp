#pragma once

#include <cstddef>
#include <string>

#include "common/reports/table.hpp"

/// The parts of memory_benchmarker. Each time is the median of `repetitions` runs, and the runs of
/// things that are compared alternate.
namespace rfaas::bench {

/// Allocating and freeing one block while others are live, from a pool and from malloc.
reports::Table measure_allocation(unsigned repetitions);

/// Getting and giving back a registered buffer, from a pool and by registering it, on the RDMA
/// device at one of this machine's addresses.
reports::Table measure_registration(unsigned repetitions, const std::string& address);

/// Making a pool with each placement, and then writing all of it, from 1 MiB up to `largest`.
reports::Table measure_placement(unsigned repetitions, std::size_t largest);

/// Finding the pin that holds a range, among more and more that overlap.
reports::Table measure_pins(unsigned repetitions);

}  // namespace rfaas::bench
