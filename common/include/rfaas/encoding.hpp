#pragma once

// Turns values into bytes and back. Header-only. docs/internals/encoding.md describes the bytes,
// and rfaas::Encoding is the hook for a type of your own.

#include <algorithm>
#include <bit>
#include <cstdint>
#include <cstring>
#include <memory>
#include <stdexcept>

#include "rfaas/detail/type_names.hpp"
#include "rfaas/detail/value_types.hpp"

namespace rfaas::detail {

using EncodedBytes = std::span<const std::byte>;

/// Comes before a part whose size varies.
using SizePrefix = std::uint64_t;

// --- Encoding.

/// Visits the parts of a value that is neither flat nor custom, in the order of their encodings.
template <class T, class Visit>
void for_each_part(const T& value, Visit visit) {
  if constexpr (kind_of<T> == ValueKind::Tuple) {
    std::apply([&](const auto&... members) { (visit(members), ...); }, value);
  } else if constexpr (kind_of<T> == ValueKind::Optional) {
    if (value) visit(*value);
  } else if constexpr (kind_of<T> == ValueKind::Map) {
    for (const auto& entry : value) {
      visit(entry.first);
      visit(entry.second);
    }
  } else {
    for (const ElementOf<T>& element : value) visit(element);
  }
}

template <class T>
std::size_t encoded_size(const T& value) {
  if constexpr (!check_can_travel<T>() || fixed_size<T> != 0) {
    return fixed_size<T>;
  } else if constexpr (FlatSequence<T>) {
    return value.size() * sizeof(ElementOf<T>);
  } else if constexpr (kind_of<T> == ValueKind::Custom) {
    return detail::encoded_size(Encoding<T>::pack(value));
  } else {
    std::size_t size = 0;
    detail::for_each_part(value, [&]<class Part>(const Part& part) {
      size += (fixed_size<Part> == 0 ? sizeof(SizePrefix) : 0) + detail::encoded_size(part);
    });
    return size;
  }
}

/// Writes `encoded_size(value)` bytes, at any alignment, and returns their end.
template <class T>
std::byte* encode(const T& value, std::byte* to) {
  if constexpr (!check_can_travel<T>()) {
    return to;
  } else if constexpr (is_flat<T>) {
    std::memcpy(to, std::addressof(value), sizeof(T));
    return to + sizeof(T);
  } else if constexpr (FlatSequence<T>) {
    const std::size_t size = detail::encoded_size(value);
    if (size != 0) std::memcpy(to, value.data(), size);
    return to + size;
  } else if constexpr (kind_of<T> == ValueKind::Custom) {
    return detail::encode(Encoding<T>::pack(value), to);
  } else {
    detail::for_each_part(value, [&]<class Part>(const Part& part) {
      if constexpr (fixed_size<Part> != 0) {
        to = detail::encode(part, to);
      } else {
        std::byte* const start = to + sizeof(SizePrefix);
        std::byte* const end = detail::encode(part, start);
        detail::encode(static_cast<SizePrefix>(end - start), std::exchange(to, end));
      }
    });
    return to;
  }
}

// --- Decoding.

/// What decoded views point to, where they cannot point into the encoded bytes.
class ViewStorage {
 public:
  ViewStorage() {}  // NOLINT(modernize-use-equals-default): its bytes stay uninitialised.
  ViewStorage(const ViewStorage&) = delete;
  ViewStorage& operator=(const ViewStorage&) = delete;
  ~ViewStorage() = default;

  template <class T>
  std::span<T> keep(std::vector<T> values) {
    return add(std::move(values));
  }

  /// Room for flat values.
  template <class T>
  std::byte* allocate(std::size_t count) {
    struct alignas(T) Slot {
      std::array<std::byte, sizeof(T)> bytes;
    };
    const std::size_t start = (used_ + alignof(T) - 1) & ~(alignof(T) - 1);
    if (alignof(T) <= alignof(std::max_align_t) && count <= (own_.size() - start) / sizeof(T)) {
      used_ = start + count * sizeof(T);
      return own_.data() + start;
    }
    return reinterpret_cast<std::byte*>(add(std::unique_ptr<Slot[]>(new Slot[count])).get());
  }

 private:
  template <class Owner>
  Owner& add(Owner owner) {
    auto kept = std::make_shared<Owner>(std::move(owner));
    owners_.push_back(kept);
    return *kept;
  }

  std::vector<std::shared_ptr<void>> owners_;
  std::size_t used_ = 0;
  alignas(std::max_align_t) std::array<std::byte, 256> own_;  // For small values.
};

[[noreturn, gnu::noinline, gnu::cold]] inline void refuse_bytes(std::string_view type,
                                                                std::size_t size,
                                                                const char* fault) {
  throw std::invalid_argument(std::to_string(size) + " bytes are no " + std::string(type) + ": " +
                              fault);
}

template <class T>
bool is_aligned_for(const void* data) {
  return reinterpret_cast<std::uintptr_t>(data) % alignof(T) == 0;
}

/// Checks the bytes of any number of flat values, as far as their type is known.
template <class T>
void check_flat_values(EncodedBytes bytes) {
  if constexpr (std::is_same_v<T, bool>) {
    for (const std::byte byte : bytes) {
      if (byte > std::byte{1}) refuse_bytes("bool", 1, "it must be 0 or 1");
    }
  } else if constexpr (is_std_array<T>) {
    if constexpr (std::tuple_size_v<T> != 0) check_flat_values<ElementOf<T>>(bytes);
  }
}

template <class T>
void check_flat_value(EncodedBytes bytes) {
  if (bytes.size() != sizeof(T)) [[unlikely]] {
    refuse_bytes(type_name<T>, bytes.size(),
                 bytes.size() < sizeof(T) ? "they are cut off" : "they are too many");
  }
  check_flat_values<T>(bytes);
}

/// A flat value's bytes, where they are aligned.
template <class T>
const T* view_flat_values(EncodedBytes bytes, ViewStorage& storage) {
  if (is_aligned_for<T>(bytes.data())) return reinterpret_cast<const T*>(bytes.data());
  if (bytes.empty()) return nullptr;
  std::byte* const copy = storage.allocate<T>(bytes.size() / sizeof(T));
  return static_cast<const T*>(std::memcpy(copy, bytes.data(), bytes.size()));
}

/// The views in the value last as long as `bytes` and `storage`.
template <class T>
T decode(EncodedBytes bytes, ViewStorage& storage);

/// Takes the parts of a Whole off its encoding.
template <class Whole>
class PartReader {
 public:
  PartReader(EncodedBytes bytes, ViewStorage& storage)
      : rest_(bytes), size_(bytes.size()), storage_(storage) {}

  [[nodiscard]] bool at_end() const { return rest_.empty(); }
  [[noreturn]] void refuse(const char* fault) const {
    refuse_bytes(type_name<Whole>, size_, fault);
  }

  template <class Part>
  Part next() {
    if constexpr (fixed_size<Part> != 0) {
      return detail::decode<Part>(take(fixed_size<Part>), storage_);
    } else {
      return detail::decode<Part>(take(next<SizePrefix>()), storage_);
    }
  }

 private:
  EncodedBytes take(std::size_t size) {
    if (size > rest_.size()) refuse("they are cut off");
    return std::exchange(rest_, rest_.subspan(size)).first(size);
  }

  EncodedBytes rest_;
  std::size_t size_;
  ViewStorage& storage_;
};

template <class T>
inline constexpr bool is_view = is_pointer_like<T>;

template <class View>
View make_view(const ElementOf<View>* first, std::size_t count) {
  if constexpr (requires { View::extent; }) {
    if (View::extent != std::dynamic_extent && View::extent != count) {
      throw std::invalid_argument("a span of " + std::to_string(View::extent) +
                                  " elements was given " + std::to_string(count));
    }
  }
  return View(first, count);
}

/// The sequence of the elements that `next` returns while `has_more` says so.
template <class T, class HasMore, class Next>
T collect_sequence(ViewStorage& storage, HasMore has_more, Next next) {
  using Element = ElementOf<T>;
  if constexpr (!is_view<T>) {
    T all;
    while (has_more()) all.push_back(next());
    return all;
  } else if constexpr (std::is_same_v<Element, bool>) {
    const auto all = storage.keep(collect_sequence<std::vector<char>>(storage, has_more, next));
    return make_view<T>(reinterpret_cast<const bool*>(all.data()), all.size());
  } else {
    const auto all = storage.keep(collect_sequence<std::vector<Element>>(storage, has_more, next));
    return make_view<T>(all.data(), all.size());
  }
}

template <class T>
T decode_flat_sequence(EncodedBytes bytes, ViewStorage& storage) {
  using Element = ElementOf<T>;
  if (bytes.size() % sizeof(Element) != 0) [[unlikely]] {
    refuse_bytes(type_name<T>, bytes.size(), "the last element is cut off");
  }
  check_flat_values<Element>(bytes);
  const std::size_t count = bytes.size() / sizeof(Element);
  if constexpr (is_view<T>) {
    return make_view<T>(view_flat_values<Element>(bytes, storage), count);
  } else {
    ViewStorage brief;
    const Element* first = view_flat_values<Element>(bytes, brief);
    return T(first, first + count);
  }
}

template <class T, class... Parts>
T read_parts(PartReader<T>& reader, ViewStorage& storage, TypeList<Parts...> /*parts*/) {
  if constexpr (kind_of<T> == ValueKind::Tuple) {
    return T{reader.template next<Parts>()...};
  } else if constexpr (kind_of<T> == ValueKind::Optional) {
    return reader.at_end() ? T() : T(std::in_place, reader.template next<Parts...>());
  } else if constexpr (kind_of<T> == ValueKind::Map) {
    T map;
    for (std::size_t count = 1; !reader.at_end(); ++count) {
      std::pair<Parts...> entry{reader.template next<Parts>()...};
      map.emplace_hint(map.end(), std::move(entry));
      if (map.size() != count) reader.refuse("a key comes twice");
    }
    return map;
  } else if constexpr (kind_of<T> == ValueKind::Sequence) {
    return collect_sequence<T>(
        storage, [&] { return !reader.at_end(); },
        [&] { return reader.template next<ElementOf<T>>(); });
  } else if constexpr (std::is_default_constructible_v<T>) {
    T array;
    for (auto& element : array) element = reader.template next<ElementOf<T>>();
    return array;
  } else {
    return [&]<std::size_t... Places>(std::index_sequence<Places...>) {
      return T{(static_cast<void>(Places), reader.template next<ElementOf<T>>())...};
    }(std::make_index_sequence<std::tuple_size_v<T>>());
  }
}

template <class T>
T decode(EncodedBytes bytes, ViewStorage& storage) {
  static_assert(check_can_travel<T>());
  if constexpr (is_flat<T>) {
    check_flat_value<T>(bytes);
    std::array<std::byte, sizeof(T)> copy;
    std::memcpy(copy.data(), bytes.data(), sizeof(T));
    return std::bit_cast<T>(copy);
  } else if constexpr (FlatSequence<T>) {
    return decode_flat_sequence<T>(bytes, storage);
  } else if constexpr (kind_of<T> == ValueKind::Custom) {
    return Encoding<T>::unpack(detail::decode<Owned<Packed<T>>>(bytes, storage));
  } else {
    PartReader<T> reader(bytes, storage);
    T value = detail::read_parts(reader, storage, PartsOf<T>());
    if (!reader.at_end()) reader.refuse("they are too many");
    return value;
  }
}

/// Whether decoding a T makes a view. A custom type is made from owning values.
template <class T>
constexpr bool decodes_to_view() {
  if constexpr (kind_of<T> == ValueKind::Custom) {
    return false;
  } else {
    return is_view<T> || []<class... Parts>(TypeList<Parts...>) {
      return (decodes_to_view<Parts>() || ...);
    }(PartsOf<T>());
  }
}

/// For a type that owns its content. Throws std::invalid_argument unless the bytes, which may have
/// any alignment, are exactly one T.
template <class T>
T decode(EncodedBytes bytes) {
  static_assert(!decodes_to_view<T>(), "decode an Owned<T>, or pass a ViewStorage");
  ViewStorage unused;
  return detail::decode<T>(bytes, unused);
}

}  // namespace rfaas::detail
