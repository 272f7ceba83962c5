#include "rdmalib/memory/request.hpp"

#include <fmt/core.h>

#include <bit>
#include <stdexcept>

#include "base/text.hpp"
#include "rdmalib/out_of_memory.hpp"

namespace rdmalib {

void AllocationRequest::refuse(std::size_t payload_size, std::size_t alignment,
                               std::size_t header_size) {
  if (!std::has_single_bit(alignment)) {
    throw std::invalid_argument(
        fmt::format("cannot align to {} bytes: an alignment is a power of two", alignment));
  }
  if (header_size > max_header_size) {
    throw std::invalid_argument(fmt::format("cannot keep {} of header room: it must be below 2 GiB",
                                            base::format_size(header_size)));
  }
  throw OutOfMemory(fmt::format("cannot allocate {} aligned to {}: the limit for one block is {}",
                                base::format_size(payload_size), base::format_size(alignment),
                                base::format_size(max_block_size)));
}

}  // namespace rdmalib
