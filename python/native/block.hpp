#pragma once

#include "python/native/memory.hpp"
#include "rdmalib/memory_pool.hpp"

namespace rfaas::python {

/// A call's input or output, which may outlive the call and its lease.
struct Block {
  base::MutableBytes bytes;
  Owner owner;

  /// In ordinary memory if it is small enough to travel inside a message.
  static Block allocate(const rdmalib::MemoryPool& pool, std::size_t size);

  /// Its first `lead` bytes end where a page starts, and it has its last page to itself.
  static Block allocate_pages(const rdmalib::MemoryPool& pool, std::size_t size, std::size_t lead);

  static Block in_pool(const rdmalib::MemoryPool& pool, std::size_t size,
                       std::size_t alignment = 64);
};

}  // namespace rfaas::python
