#pragma once

#include <concepts>
#include <cstddef>
#include <memory>
#include <memory_resource>
#include <type_traits>
#include <utility>

#include "rdmalib/buffer.hpp"
#include "rdmalib/memory_pool.hpp"
#include "rdmalib/pin.hpp"
#include "rfaas/client.hpp"
#include "rfaas/error.hpp"
#include "rfaas/lease.hpp"

namespace rfaas {

/// With this much header room, an input that starts where its allocation does goes out as one
/// piece. The room is scratch, which any call may overwrite. Calls work without it too.
inline constexpr std::size_t call_header_size = 64;

/// Says where registered memory comes from, what transports may do to it, and how much header room
/// each allocation gets. It keeps the pool alive, and needs the client or lease no further.
///
/// The memory allows exactly `access`, on every transport. A call whose data lacks a flag that it
/// needs still works, through a copy.
class RdmaInfo {
 public:
  RdmaInfo(const Client& client, rdmalib::Access access = rdmalib::default_access,
           std::size_t header_size = 0)
      : pool_(client.pool().with_access(access)), header_size_(header_size) {}

  RdmaInfo(const Lease& lease, rdmalib::Access access = rdmalib::default_access,
           std::size_t header_size = 0)
      : pool_(lease.pool().with_access(access)), header_size_(header_size) {}

  /// With the pool's own access.
  RdmaInfo(const rdmalib::MemoryPool& pool) : pool_(pool) {}

  /// Throws Error (InvalidArgument) if `access` has a flag that the pool's lacks.
  RdmaInfo(const rdmalib::MemoryPool& pool, rdmalib::Access access, std::size_t header_size = 0)
      : pool_(narrowed(pool, access)), header_size_(header_size) {}

  [[nodiscard]] const rdmalib::MemoryPool& pool() const { return pool_; }
  [[nodiscard]] rdmalib::Access access() const { return pool_.access(); }
  [[nodiscard]] std::size_t header_size() const { return header_size_; }

 private:
  static rdmalib::MemoryPool narrowed(const rdmalib::MemoryPool& pool, rdmalib::Access access) {
    if (!allows(pool.access(), access)) {
      throw Error(ErrorCode::InvalidArgument,
                  "cannot allocate with the access " + to_string(access) +
                      " from a pool that allows only " + to_string(pool.access()) +
                      " (ask for less, or give the pool more in PoolOptions::access)");
    }
    return pool.with_access(access);
  }

  rdmalib::MemoryPool pool_;
  std::size_t header_size_ = 0;
};

/// A standard allocator of registered memory. It keeps its pool alive, so a container may outlive
/// the lease and the client. It follows its container through assignment and swap, and any thread
/// may use it. Two are equal if they have the same pool and access, whatever their header sizes.
template <class T>
class RdmaAllocator {
 public:
  using value_type = T;
  using propagate_on_container_copy_assignment = std::true_type;
  using propagate_on_container_move_assignment = std::true_type;
  using propagate_on_container_swap = std::true_type;
  using is_always_equal = std::false_type;

  RdmaAllocator(const RdmaInfo& info) noexcept : info_(info) {}
  RdmaAllocator(const Client& client) : info_(client) {}
  RdmaAllocator(const Lease& lease) : info_(lease) {}
  RdmaAllocator(const rdmalib::MemoryPool& pool) noexcept : info_(pool) {}

  template <class U>
  RdmaAllocator(const RdmaAllocator<U>& other) noexcept : info_(other.info()) {}

  /// `count` values in a row, behind one header room. Throws rdmalib::OutOfMemory, a bad_alloc.
  [[nodiscard]] T* allocate(std::size_t count) const {
    return static_cast<T*>(info_.pool().allocate(rdmalib::detail::array_bytes(count, value_size()),
                                                 alignof(T), info_.header_size()));
  }

  void deallocate(T* values, std::size_t count) const noexcept {
    info_.pool().deallocate(values, count * value_size());
  }

  /// In a container of buffers, emplace_back(size) and emplace_back(size, header_size) take the
  /// new buffer from this allocator's pool. The first gives it this allocator's header size.
  template <class U>
  void construct(rdmalib::Buffer<U>* place, std::integral auto size) const {
    construct(place, size, info_.header_size());
  }

  template <class U>
  void construct(rdmalib::Buffer<U>* place, std::integral auto size,
                 std::integral auto header_size) const {
    std::construct_at(place, info_.pool(), static_cast<std::size_t>(size),
                      static_cast<std::size_t>(header_size));
  }

  [[nodiscard]] const RdmaInfo& info() const noexcept { return info_; }

  template <class U>
  bool operator==(const RdmaAllocator<U>& other) const noexcept {
    return info_.pool() == other.info().pool();
  }

 private:
  // A function, so that T may still be incomplete when the allocator is named. It may be a pointer.
  // NOLINTNEXTLINE(bugprone-sizeof-expression)
  static constexpr std::size_t value_size() { return sizeof(T); }

  RdmaInfo info_;
};

/// The same for std::pmr containers, which it must outlive. Equal as allocators are.
class RdmaResource final : public std::pmr::memory_resource {
 public:
  explicit RdmaResource(const RdmaInfo& info) noexcept : info_(info) {}

  [[nodiscard]] const RdmaInfo& info() const noexcept { return info_; }

 private:
  void* do_allocate(std::size_t size, std::size_t alignment) override {
    return info_.pool().allocate(size, alignment, info_.header_size());
  }

  void do_deallocate(void* payload, std::size_t size, std::size_t /*alignment*/) override {
    info_.pool().deallocate(payload, size);
  }

  [[nodiscard]] bool do_is_equal(const std::pmr::memory_resource& other) const noexcept override {
    const auto* resource = dynamic_cast<const RdmaResource*>(&other);
    return resource != nullptr && resource->info_.pool() == info_.pool();
  }

  RdmaInfo info_;
};

}  // namespace rfaas
