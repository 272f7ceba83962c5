#pragma once

#include <cstddef>
#include <memory>
#include <ranges>
#include <span>
#include <type_traits>

#include "rdmalib/access.hpp"
#include "rdmalib/out_of_memory.hpp"

namespace rdmalib {

namespace detail {

class PinState;

template <class Range>
concept Pinnable = std::ranges::contiguous_range<Range> && std::ranges::sized_range<Range> &&
                   std::ranges::borrowed_range<Range>;

template <class Range>
inline constexpr Access access_for =
    std::is_const_v<std::remove_reference_t<std::ranges::range_reference_t<Range>>>
        ? Access::LocalRead | Access::RemoteRead
        : default_access;

}  // namespace detail

/// While this lives, the network transports move any part of a range of your own memory with no
/// staging copy. It may be heap, stack, static or a mapped file. Same-host sharing needs a
/// MemoryPool. Pages that the kernel will not pin, such as those of some shared file mappings, are
/// still copied.
///
/// The range must stay mapped until the pin is gone and every call that uses it has ended. It is
/// registered with a transport the first time it is used there, which locks just the pages that it
/// touches and opens just its own bytes to the peer. Pins may overlap, and any thread may make or
/// destroy one. Those that a forked child inherits do nothing there.
class Pin {
 public:
  RFAAS_API Pin() noexcept;

  /// Brings the range's pages into memory. Throws std::invalid_argument if some are not mapped, or
  /// are read-only while `access` would write them.
  RFAAS_API Pin(const void* start, std::size_t size, Access access = default_access);

  /// By default a range of const values can only be sent, and any other also received into.
  template <detail::Pinnable Range>
  explicit Pin(Range&& range, Access access = detail::access_for<Range>)
      : Pin(std::ranges::data(range),
            std::ranges::size(range) * sizeof(std::ranges::range_value_t<Range>), access) {}

  RFAAS_API Pin(Pin&& other) noexcept;
  RFAAS_API Pin& operator=(Pin&& other) noexcept;
  Pin(const Pin&) = delete;
  Pin& operator=(const Pin&) = delete;
  RFAAS_API ~Pin();

  /// What is pinned. Empty once it has been moved from.
  [[nodiscard]] RFAAS_API std::span<const std::byte> bytes() const;

 private:
  std::unique_ptr<detail::PinState> state_;
};

}  // namespace rdmalib
