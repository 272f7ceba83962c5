#pragma once

#include <array>
#include <memory>

#include "common/wire/task_records.hpp"

namespace rfaas::link {

/// Starts to bring a small record into the cache. The address need not be valid.
[[gnu::always_inline]] inline void prefetch(const void* record, std::size_t size) {
  const std::uintptr_t start = base::address_of(record);
  for (std::uintptr_t line = start & ~std::uintptr_t{63}; line < start + size; line += 64) {
    __builtin_prefetch(reinterpret_cast<const void*>(line), 1);
  }
}

/// The memory of a value that is not tiny.
class Block {
 public:
  Block(const Block&) = delete;
  Block& operator=(const Block&) = delete;
  virtual ~Block() = default;

  /// Only whoever has made the block writes to it, and only before it is shared.
  [[nodiscard]] base::MutableBytes bytes() const { return bytes_; }

  /// Whether it is a peer's memory, mapped here. It must then stay with the thread of its link.
  [[nodiscard]] virtual bool is_mapped() const { return false; }

  /// A region that holds it, if it is above wire::inline_value and not mapped. Throws OutOfMemory.
  virtual const rdmalib::Region* region_in(rdmalib::Domain& /*domain*/) { return nullptr; }

 protected:
  explicit Block(base::MutableBytes bytes) : bytes_(bytes) {}

 private:
  base::MutableBytes bytes_;
};

/// Immutable bytes, or the failure that stands in for them. Copies share a block.
class Value {
 public:
  Value() = default;

  /// Up to wire::tiny_value bytes.
  explicit Value(base::Bytes tiny) : size_(tiny.size()) {
    base::copy_bytes(tiny_.data(), tiny.data(), tiny.size());
  }

  /// The first `size` bytes of the block.
  Value(std::shared_ptr<Block> block, std::size_t size) : block_(std::move(block)), size_(size) {}

  explicit Value(const wire::TaskFailure& failure) : failed_(true) {
    struct Encoded final : Block {
      explicit Encoded(wire::Blob encoded) : Block(encoded), blob(std::move(encoded)) {}
      wire::Blob blob;
    };
    block_ = std::make_shared<Encoded>(wire::encode(failure));
    size_ = block_->bytes().size();
  }

  void clear() {
    block_.reset();
    size_ = 0;
    failed_ = false;
  }

  [[nodiscard]] base::Bytes bytes() const {
    return {block_ ? block_->bytes().data() : tiny_.data(), size_};
  }
  [[nodiscard]] std::size_t size() const { return size_; }
  [[nodiscard]] bool is_failure() const { return failed_; }
  [[nodiscard]] bool is_mapped() const { return block_ && block_->is_mapped(); }
  [[nodiscard]] Block* block() const { return block_.get(); }

 private:
  alignas(16) std::array<std::byte, wire::tiny_value> tiny_{};
  std::shared_ptr<Block> block_;
  std::size_t size_ = 0;
  bool failed_ = false;
};

}  // namespace rfaas::link
