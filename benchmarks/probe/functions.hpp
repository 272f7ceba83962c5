#pragma once

#include <cstdint>
#include <span>
#include <vector>

/// The typed functions of functions.cpp.
namespace rfaas::bench {

/// Returns its argument plus one, as does the untyped `next_in_place`.
std::uint64_t next(std::uint64_t number);

/// One cell of a stencil that is two cells wide.
inline std::uint64_t update_cell(std::uint64_t own, std::uint64_t other) {
  return own * 6'364'136'223'846'793'005U + (other >> 7U) + 1;
}

/// The id of the worker's process.
std::int64_t own_process();

/// Numbers that count up from `first`, but for the last, which is the time at which this returned.
std::vector<std::uint64_t> make_value(std::uint64_t first, std::uint64_t count);

/// Checks one in every `stride` of those numbers, and returns the nanoseconds since they were made.
std::int64_t read_value(std::span<const std::uint64_t> value, std::uint64_t first,
                        std::uint64_t stride);

}  // namespace rfaas::bench
