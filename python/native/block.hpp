#pragma once

#include "python/native/memory.hpp"
#include "rdmalib/memory_pool.hpp"

namespace rfaas::python {

/// A call's input or output, which may outlive the call and its lease.
struct CallBuffer {
  base::MutableBytes bytes;
  Owner owner;

  /// In ordinary memory if it is small enough to travel inside a message.
  static CallBuffer allocate(const rdmalib::MemoryPool& pool, std::size_t size);

  /// Its first `lead` bytes end where a page starts, and it has its last page to itself.
  static CallBuffer allocate_pages(const rdmalib::MemoryPool& pool, std::size_t size,
                                   std::size_t lead);

  static CallBuffer in_pool(const rdmalib::MemoryPool& pool, std::size_t size,
                            std::size_t alignment = 64);
};

}  // namespace rfaas::python
