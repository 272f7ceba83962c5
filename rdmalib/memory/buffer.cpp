#include "rdmalib/buffer.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "base/text.hpp"
#include "rdmalib/memory/request.hpp"

namespace rdmalib::detail {

std::size_t array_bytes(std::size_t count, std::size_t value_size) {
  std::size_t bytes = 0;
  if (__builtin_mul_overflow(count, value_size, &bytes)) {
    throw OutOfMemory(fmt::format("cannot allocate {} values of {}: the address space is 16 EiB",
                                  count, base::format_size(value_size)));
  }
  return bytes;
}

MemoryPool pool_for_lone_buffer(std::size_t size, std::size_t alignment, std::size_t header_size) {
  constexpr std::size_t large = std::size_t{1} << 20;
  if (size >= large) {
    return MemoryPool(
        {.initial_size = AllocationRequest(size, alignment, header_size).size_anywhere()});
  }
  // A segment each would cost a descriptor and a registration each. Never destroyed, so that the
  // destructor of a static object may still make a buffer.
  static const MemoryPool* const shared = new MemoryPool({.initial_size = large / 4});
  return *shared;
}

}  // namespace rdmalib::detail
