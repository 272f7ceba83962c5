#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

/// The numbers from `first` up to, but without, `end`.
struct Interval {
  std::uint64_t first, end;
};

/// Writes how many primes each interval holds.
std::size_t count_primes(std::span<const Interval> intervals, std::span<std::uint64_t> counts);
