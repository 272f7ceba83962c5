#pragma once

#include <atomic>
#include <list>
#include <map>
#include <memory>

#include "base/os/locks.hpp"
#include "common/link/value.hpp"

namespace rfaas::executor {

/// The memory of the values that an executor's workers hold. Large ones lie in slabs that any
/// transport can share, and that are used again, since fresh pages cost more than the copy into
/// them. Thread-safe. It outlasts its blocks.
class ValueStore {
 public:
  /// `memory` is the executor's limit, or 0 if it has none.
  explicit ValueStore(std::uint64_t memory);
  ValueStore(const ValueStore&) = delete;
  ValueStore& operator=(const ValueStore&) = delete;
  ~ValueStore();

  /// Aligned to 64 bytes if it is large, and else to 16. A function still has its own copy of a
  /// result, which `is_result` leaves room for. Throws OutOfMemory.
  std::shared_ptr<link::Block> allocate(std::size_t size, bool is_result) RFAAS_EXCLUDES(mutex_);

  /// The bytes of all blocks.
  [[nodiscard]] std::uint64_t held() const { return held_.load(std::memory_order_relaxed); }

  /// Whether so many more would bring that past a third of the memory.
  [[nodiscard]] bool is_tight(std::size_t size) const { return held() + size > memory_ / 3; }

  /// Gives the pages of free blocks back to the system.
  void trim() RFAAS_EXCLUDES(mutex_);

 private:
  class HeapBlock;
  class SlabBlock;
  struct Slab;

  /// The slabs for blocks of one size. Those with a free block come first.
  struct SizeClass {
    std::list<Slab> slabs;
    std::size_t bytes = 0;
  };

  void charge(std::size_t size, bool is_result);
  void add_slab(SizeClass& size_class, std::size_t block_size) RFAAS_REQUIRES(mutex_);
  void release_idle_pages() RFAAS_REQUIRES(mutex_);

  std::uint64_t memory_;
  std::atomic<std::uint64_t> held_{0};
  base::Mutex mutex_;
  std::map<std::size_t, SizeClass> classes_ RFAAS_GUARDED_BY(mutex_);
  std::uint64_t idle_bytes_ RFAAS_GUARDED_BY(mutex_) = 0;  // Of free blocks that have pages.
};

}  // namespace rfaas::executor
