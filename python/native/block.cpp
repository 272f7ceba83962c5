#include "python/native/block.hpp"

#include <unistd.h>

#include "common/wire/call.hpp"

namespace rfaas::python {

CallBuffer CallBuffer::allocate(const rdmalib::MemoryPool& pool, std::size_t size) {
  if (size >= wire::copy_limit) return in_pool(pool, size);
  auto memory = std::make_shared_for_overwrite<std::array<std::byte, wire::copy_limit>>();
  return {{memory->data(), size}, std::move(memory)};
}

CallBuffer CallBuffer::allocate_pages(const rdmalib::MemoryPool& pool, std::size_t size,
                                      std::size_t lead) {
  static const auto page = static_cast<std::size_t>(::sysconf(_SC_PAGESIZE));
  CallBuffer block = in_pool(pool, page + (size - lead + page - 1) / page * page, page);
  block.bytes = block.bytes.subspan(page - lead, size);
  return block;
}

CallBuffer CallBuffer::in_pool(const rdmalib::MemoryPool& pool, std::size_t size,
                               std::size_t alignment) {
  auto* const data = static_cast<std::byte*>(pool.allocate(size, alignment));
  return {{data, size}, Owner(data, [pool, size](std::byte* own) { pool.deallocate(own, size); })};
}

}  // namespace rfaas::python
