#pragma once

#include <cstddef>
#include <memory>

#include "rdmalib/access.hpp"
#include "rdmalib/out_of_memory.hpp"

namespace rdmalib {

namespace detail {
class PoolState;
}

struct PoolOptions {
  std::size_t initial_size = 0;
  std::size_t limit = 0;
  Access access = default_access;
};

/// A handle to registered memory. Copies share the pool. Thread-safe.
class MemoryPool {
 public:
  explicit MemoryPool(const PoolOptions& options = {});

  [[nodiscard]] void* allocate(std::size_t size, std::size_t alignment = alignof(std::max_align_t),
                               std::size_t header_size = 0);
  void deallocate(void* payload, std::size_t size,
                  std::size_t alignment = alignof(std::max_align_t),
                  std::size_t header_size = 0) noexcept;

  /// Gives empty segments back, and returns how many bytes they held.
  std::size_t trim();

 private:
  std::shared_ptr<detail::PoolState> state_;
};

}  // namespace rdmalib
