#pragma once

// Which types can travel, and as what.

#include <array>
#include <cstddef>
#include <initializer_list>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <tuple>
#include <type_traits>
#include <utility>
#include <vector>

namespace rfaas {

/// Specialise this to let a type of your own travel as another that already can:
///
///     template <>
///     struct rfaas::Encoding<Matrix> {
///       static auto pack(const Matrix& matrix) { return std::tie(matrix.rows, matrix.values); }
///       static Matrix unpack(std::tuple<int, std::vector<double>> parts);
///     };
///
/// `pack` may return views and references. It is called more than once for a value, and must give
/// the same each time. `unpack` gets the owning form of that, and may throw to refuse it.
template <class T>
struct Encoding {};

namespace detail {

enum class ValueKind : unsigned char {
  Flat,      ///< Its encoding is its own bytes.
  Sequence,  ///< A string, a vector, or a view of either.
  Array,     ///< Of elements that are not flat.
  Tuple,     ///< Or a pair.
  Optional,
  Map,
  Custom,
  Pointer,  ///< This and the next cannot travel.
  Unknown
};

template <class... Types>
struct TypeList {};

template <class T>
inline constexpr bool is_pointer_like =
    std::is_pointer_v<T> || std::is_member_pointer_v<T> || std::is_null_pointer_v<T> ||
    std::is_reference_v<std::unwrap_reference_t<T>>;
template <class T>
inline constexpr bool is_pointer_like<std::initializer_list<T>> = true;
template <class T, std::size_t Extent>
inline constexpr bool is_pointer_like<std::span<T, Extent>> = true;
template <class Char, class Traits>
inline constexpr bool is_pointer_like<std::basic_string_view<Char, Traits>> = true;

/// As a variant of a view does, or an iterator.
template <class T>
inline constexpr bool wraps_pointer = false;
template <template <class...> class Template, class... Arguments>
inline constexpr bool wraps_pointer<Template<Arguments...>> =
    ((is_pointer_like<Arguments> || wraps_pointer<Arguments>) || ...);

template <class T>
constexpr ValueKind kind_of_other() {
  if constexpr (is_pointer_like<T>) {
    return ValueKind::Pointer;
  } else if constexpr (!std::is_trivially_copyable_v<T> || std::is_array_v<T>) {
    return ValueKind::Unknown;
  } else {
    return wraps_pointer<T> || std::ranges::enable_view<T> ? ValueKind::Pointer : ValueKind::Flat;
  }
}

template <class T>
struct StandardTraits {
  static constexpr ValueKind kind = kind_of_other<T>();
  using Parts = TypeList<>;
  using Owned = T;
};

/// `kind`, the types of its `Parts`, and the `Owned` type that has the same encoding.
template <class T>
struct ValueTraits : StandardTraits<T> {};

template <class T>
inline constexpr ValueKind kind_of = ValueTraits<std::remove_cvref_t<T>>::kind;

template <class T>
inline constexpr bool is_flat = kind_of<T> == ValueKind::Flat;

template <class T>
using Owned = typename ValueTraits<std::remove_cvref_t<T>>::Owned;

template <class T>
using PartsOf = typename ValueTraits<std::remove_cvref_t<T>>::Parts;

/// Of a sequence, an array or an optional.
template <class T>
using ElementOf = typename std::remove_cvref_t<T>::value_type;

template <ValueKind Kind, class OwningType, class... PartTypes>
struct CompoundTraits {
  static constexpr ValueKind kind = Kind;
  using Parts = TypeList<std::remove_cvref_t<PartTypes>...>;
  using Owned = OwningType;
};

template <class T, class Allocator>
struct StandardTraits<std::vector<T, Allocator>>
    : CompoundTraits<ValueKind::Sequence, std::vector<Owned<T>>, T> {};

template <class T, std::size_t Extent>
struct StandardTraits<std::span<T, Extent>>
    : CompoundTraits<ValueKind::Sequence, std::vector<Owned<T>>, T> {};

template <class Char, class Traits, class Allocator>
struct StandardTraits<std::basic_string<Char, Traits, Allocator>>
    : CompoundTraits<ValueKind::Sequence, std::basic_string<Char>, Char> {};

template <class Char, class Traits>
struct StandardTraits<std::basic_string_view<Char, Traits>>
    : CompoundTraits<ValueKind::Sequence, std::basic_string<Char>, Char> {};

template <class T, std::size_t Size>
struct StandardTraits<std::array<T, Size>>
    : CompoundTraits<is_flat<T> ? ValueKind::Flat : ValueKind::Array, std::array<Owned<T>, Size>,
                     T> {};

template <class First, class Second>
struct StandardTraits<std::pair<First, Second>>
    : CompoundTraits<ValueKind::Tuple, std::pair<Owned<First>, Owned<Second>>, First, Second> {};

template <class... Members>
struct StandardTraits<std::tuple<Members...>>
    : CompoundTraits<ValueKind::Tuple, std::tuple<Owned<Members>...>, Members...> {};

template <class T>
struct StandardTraits<std::optional<T>>
    : CompoundTraits<ValueKind::Optional, std::optional<Owned<T>>, T> {};

template <template <class...> class Map, class Key, class Mapped, class... Rest>
  requires requires(Map<Key, Mapped, Rest...> map) {
    typename decltype(map)::mapped_type;
    map.begin()->second;
  }
struct StandardTraits<Map<Key, Mapped, Rest...>>
    : CompoundTraits<ValueKind::Map,
                     std::conditional_t<
                         std::is_same_v<TypeList<Key, Mapped>, TypeList<Owned<Key>, Owned<Mapped>>>,
                         Map<Key, Mapped, Rest...>, Map<Owned<Key>, Owned<Mapped>>>,
                     Key, Mapped> {};

template <class T>
using Packed = std::remove_cvref_t<decltype(Encoding<T>::pack(std::declval<const T&>()))>;

template <class T>
  requires requires { typename Packed<T>; }
struct ValueTraits<T> : CompoundTraits<ValueKind::Custom, T, Packed<T>> {};

/// Whether `test`, given a TypeList of one type, holds for T or for any part of it.
template <class T, class Test>
constexpr bool contains_type(Test test) {
  return test(TypeList<T>()) || [&]<class... Parts>(TypeList<Parts...>) {
    return (contains_type<Parts>(test) || ...);
  }(PartsOf<T>());
}

template <class T, ValueKind Kind>
inline constexpr bool contains_kind =
    contains_type<T>([]<class Part>(TypeList<Part>) { return kind_of<Part> == Kind; });

template <class T>
inline constexpr bool can_travel =
    !contains_kind<T, ValueKind::Pointer> && !contains_kind<T, ValueKind::Unknown>;

/// Stops the compiler, with the reason, unless it can.
template <class T>
constexpr bool check_can_travel() {
  static_assert(!contains_kind<T, ValueKind::Pointer>,
                "a pointer cannot travel, since it means nothing in another process: use a "
                "std::span, a std::string_view or the value itself");
  static_assert(!contains_kind<T, ValueKind::Unknown>,
                "this type cannot travel: use trivially copyable types, strings, spans, vectors, "
                "arrays, pairs, tuples, optionals and maps, or specialise rfaas::Encoding for it");
  return can_travel<T>;
}

/// A sequence whose encoding is the memory that holds its elements.
template <class T>
concept FlatSequence =
    kind_of<T> == ValueKind::Sequence && is_flat<ElementOf<T>> && requires(T& all) { all.data(); };

template <class T>
constexpr std::size_t find_fixed_size();

/// The size of every encoding of a T, or 0 if that varies.
template <class T>
inline constexpr std::size_t fixed_size = find_fixed_size<std::remove_cvref_t<T>>();

template <class T>
constexpr std::size_t find_fixed_size() {
  if constexpr (is_flat<T>) {
    return sizeof(T);
  } else if constexpr (kind_of<T> == ValueKind::Array) {
    return std::tuple_size_v<T> * fixed_size<ElementOf<T>>;
  } else if constexpr (kind_of<T> == ValueKind::Tuple || kind_of<T> == ValueKind::Custom) {
    return []<class... Parts>(TypeList<Parts...>) {
      return ((fixed_size<Parts> != 0) && ...) ? (std::size_t{0} + ... + fixed_size<Parts>) : 0;
    }(PartsOf<T>());
  } else {
    return 0;
  }
}

}  // namespace detail
}  // namespace rfaas
