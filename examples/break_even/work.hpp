#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

/// Computes for in[0] steps, each of which needs the one before. Reads all of `in`, and writes as
/// much to `out`.
std::size_t work(std::span<const std::uint64_t> in, std::span<std::uint64_t> out);
