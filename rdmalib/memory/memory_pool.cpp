#include "rdmalib/memory_pool.hpp"

#include "rdmalib/memory/pool_state.hpp"

namespace rdmalib {

MemoryPool::MemoryPool(const PoolOptions& options)
    : state_(std::make_shared<detail::PoolState>(options)),
      arena_(&state_->arena_for(options.access)) {}

void* MemoryPool::allocate(std::size_t size, std::size_t alignment, std::size_t header_size) const {
  return state_->allocate(*arena_, AllocationRequest(size, alignment, header_size));
}

void MemoryPool::deallocate(void* payload, std::size_t size) const noexcept {
  if (payload != nullptr) state_->deallocate(*arena_, static_cast<std::byte*>(payload), size);
}

std::size_t MemoryPool::trim() const { return state_->trim(); }

MemoryPool MemoryPool::with_access(Access access) const {
  MemoryPool sibling = *this;
  sibling.arena_ = &state_->arena_for(access);
  return sibling;
}

Access MemoryPool::access() const { return arena_->access(); }

PoolStatistics MemoryPool::statistics() const { return state_->statistics(); }

}  // namespace rdmalib
