#pragma once

#include <cstdint>

namespace rfaas::test {

struct Counts {
  std::uint64_t allocations = 0;
  std::uint64_t registrations = 0;  ///< With an RDMA device.
  bool operator==(const Counts&) const = default;
};

#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
inline constexpr bool sanitized = true;
#else
inline constexpr bool sanitized = false;
#endif

/// What the calling thread has done so far. The library's function `counts` returns the same for a
/// worker, if its executor preloads the library or is sanitized.
Counts counts_of_this_thread();

}  // namespace rfaas::test
