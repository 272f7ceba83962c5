#pragma once

#include <atomic>
#include <cstdint>

#include "base/os/mapping.hpp"
#include "rdmalib/memory/area.hpp"
#include "rdmalib/memory/request.hpp"
#include "rdmalib/memory_pool.hpp"

namespace rdmalib {

inline constexpr std::size_t huge_page_size = std::size_t{2} << 20;

/// A sealed memfd, mapped and placed.
struct Pages {
  base::Descriptor file;
  base::Mapping mapping;
  bool huge = false;

  /// `size` is whole pages, and `options` names its node if it binds. Throws OutOfMemory.
  static Pages make(std::size_t size, const PoolOptions& options);
};

/// One registrable piece of a pool. It remembers each allocation's header room, in private memory
/// that no peer can reach.
class Segment final : public Area {
 public:
  Segment(Pages pages, Access access);
  Segment(const Segment&) = delete;
  Segment& operator=(const Segment&) = delete;
  ~Segment() override;

  [[nodiscard]] base::MutableBytes bytes() const { return pages_.mapping.bytes(); }
  [[nodiscard]] bool has_huge_pages() const { return pages_.huge; }

  void note_header(const std::byte* payload, std::size_t size) {
    mark_of(payload).store(static_cast<std::uint32_t>(size), std::memory_order_relaxed);
  }

  /// Returns the size that was noted for `payload`, or 0.
  std::size_t forget_header(const std::byte* payload) {
    const std::uint32_t mark = mark_of(payload).load(std::memory_order_relaxed);
    if (mark != 0) note_header(payload, 0);
    return mark & ~claimed;
  }

  bool claim_header(const std::byte* payload, std::size_t size) override;
  void release_header(const std::byte* payload) override;

  /// Changes whenever any segment could not be pinned, so that a pool need not keep asking each.
  static unsigned refusals() { return refusal_count.load(std::memory_order_acquire); }

  /// Whether this one could not be pinned, since this was last asked.
  bool take_refusal() { return refused_.exchange(false); }

  /// For a forked child: from now on its writes go to copies of the pages.
  void stop_sharing() noexcept;

 private:
  static constexpr std::uint32_t claimed = max_header_size + 1;
  static inline std::atomic<unsigned> refusal_count{0};

  void on_refusal() noexcept override;

  [[nodiscard]] std::atomic_ref<std::uint32_t> mark_of(const std::byte* payload) const {
    const auto offset = static_cast<std::size_t>(payload - bytes().data());
    return std::atomic_ref(reinterpret_cast<std::uint32_t*>(marks_.data())[offset / granule]);
  }

  Pages pages_;
  base::Mapping marks_;  // A word for each granule. Only the pages of it that are written exist.
  std::atomic<bool> refused_{false};
  bool private_ = false;
};

}  // namespace rdmalib
