#pragma once

#include <bit>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <span>
#include <type_traits>

namespace base {

using Bytes = std::span<const std::byte>;
using MutableBytes = std::span<std::byte>;

static_assert(std::endian::native == std::endian::little,
              "every format is little-endian, and load and store do not swap");

template <class Integer>
Integer load(const std::byte* from) {
  static_assert(std::is_integral_v<Integer> || std::is_enum_v<Integer>);
  Integer value;
  std::memcpy(&value, from, sizeof value);
  return value;
}

template <class Integer>
void store(std::byte* to, Integer value) {
  static_assert(std::is_integral_v<Integer> || std::is_enum_v<Integer>);
  std::memcpy(to, &value, sizeof value);
}

/// memcpy that accepts null with a size of 0, and makes no call for up to 16 bytes.
[[gnu::always_inline]] inline void copy_bytes(std::byte* to, const std::byte* from,
                                              std::size_t size) {
  if (size - 8 <= 8) [[likely]] {
    store(to, load<std::uint64_t>(from));
    store(to + size - 8, load<std::uint64_t>(from + size - 8));
  } else if (size > 16) {
    std::memcpy(to, from, size);
  } else {
    for (std::size_t i = 0; i < size; ++i) to[i] = from[i];
  }
}

/// Whether `size` bytes from `offset` lie within `limit` bytes. Cannot wrap.
constexpr bool fits(std::uint64_t offset, std::uint64_t size, std::uint64_t limit) {
  return offset <= limit && size <= limit - offset;
}

/// `step` is a power of two. The caller rules out a wrap.
constexpr std::size_t round_up(std::size_t value, std::size_t step) {
  return (value + step - 1) & ~(step - 1);
}

inline std::uintptr_t address_of(const void* pointer) {
  return reinterpret_cast<std::uintptr_t>(pointer);
}

}  // namespace base
