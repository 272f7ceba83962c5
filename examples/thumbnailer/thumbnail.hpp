#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

/// The most pixels that a thumbnail may have on its longer side.
using Side = std::uint32_t;

/// `in` is a Side, followed by a JPEG or PNG file. `out` gets a smaller file of the same kind.
std::size_t thumbnail(std::span<const char> in, std::span<char> out);

/// Room for any thumbnail, even one of noise.
constexpr std::size_t room_for(Side side) { return 5 * std::size_t{side} * side + 4096; }
