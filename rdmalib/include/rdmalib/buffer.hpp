#pragma once

#include <cstddef>
#include <optional>
#include <span>
#include <type_traits>
#include <utility>

#include "rdmalib/memory_pool.hpp"

namespace rdmalib {

namespace detail {

/// The bytes in `count` values. Throws OutOfMemory if that is more than a size_t holds.
RFAAS_API std::size_t array_bytes(std::size_t count, std::size_t value_size);

/// Where a buffer that was given no pool comes from.
RFAAS_API MemoryPool pool_for_lone_buffer(std::size_t size, std::size_t alignment,
                                          std::size_t header_size);

}  // namespace detail

/// Owns an array in a pool, and keeps that pool alive. It is a contiguous range, so a call takes it
/// as input or output. The values start out unspecified. Moving it moves no values, and leaves the
/// source empty. The constructors throw as MemoryPool::allocate does.
template <class T>
class Buffer {
  static_assert(std::is_trivially_copyable_v<T>, "a Buffer's values travel as bytes");

 public:
  using value_type = T;

  Buffer() = default;

  /// `size` values, behind `header_size` bytes of header room.
  Buffer(const MemoryPool& pool, std::size_t size, std::size_t header_size = 0)
      : pool_(pool),
        values_(static_cast<T*>(
                    pool.allocate(detail::array_bytes(size, sizeof(T)), alignof(T), header_size)),
                size),
        header_size_(header_size) {}

  /// The same with default_access and no pool to name. From 1 MiB up it has a segment to itself.
  /// Smaller ones share a pool that lasts as long as the process.
  explicit Buffer(std::size_t size, std::size_t header_size = 0)
      : Buffer(detail::pool_for_lone_buffer(detail::array_bytes(size, sizeof(T)), alignof(T),
                                            header_size),
               size, header_size) {}

  Buffer(Buffer&& other) noexcept
      : pool_(std::exchange(other.pool_, std::nullopt)),
        values_(std::exchange(other.values_, {})),
        header_size_(std::exchange(other.header_size_, 0)) {}

  Buffer& operator=(Buffer&& other) noexcept {
    Buffer old(std::move(other));
    std::swap(pool_, old.pool_);
    std::swap(values_, old.values_);
    std::swap(header_size_, old.header_size_);
    return *this;
  }

  Buffer(const Buffer&) = delete;
  Buffer& operator=(const Buffer&) = delete;

  ~Buffer() {
    if (pool_) pool_->deallocate(values_.data(), values_.size_bytes());
  }

  [[nodiscard]] T* data() { return values_.data(); }
  [[nodiscard]] const T* data() const { return values_.data(); }
  [[nodiscard]] std::size_t size() const { return values_.size(); }
  [[nodiscard]] std::size_t size_bytes() const { return values_.size_bytes(); }
  [[nodiscard]] bool empty() const { return values_.empty(); }

  [[nodiscard]] T* begin() { return data(); }
  [[nodiscard]] const T* begin() const { return data(); }
  [[nodiscard]] T* end() { return data() + size(); }
  [[nodiscard]] const T* end() const { return data() + size(); }

  T& operator[](std::size_t index) { return values_[index]; }
  const T& operator[](std::size_t index) const { return values_[index]; }

  /// The room that ends where data() begins. It is scratch: sending the buffer may overwrite it.
  [[nodiscard]] std::span<std::byte> header() {
    return {reinterpret_cast<std::byte*>(data()) - header_size_, header_size_};
  }
  [[nodiscard]] std::size_t header_size() const { return header_size_; }

 private:
  std::optional<MemoryPool> pool_;
  std::span<T> values_;
  std::size_t header_size_ = 0;
};

}  // namespace rdmalib
