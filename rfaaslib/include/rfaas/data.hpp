#pragma once

#include <array>
#include <cstddef>
#include <ranges>
#include <span>
#include <type_traits>
#include <utility>
#include <vector>

#include "rfaas/error.hpp"

namespace rfaas {

namespace detail {

template <class Byte>
class Data;
template <class Byte>
class Argument;
struct DataAccess;

template <class T>
inline constexpr bool is_data = false;
template <class Byte>
inline constexpr bool is_data<Data<Byte>> = true;

template <class Range>
concept Contiguous = std::ranges::contiguous_range<Range> && std::ranges::sized_range<Range>;

// Pointers, spans and string views can be copied trivially too, but mean nothing to a worker.
template <class T>
concept Value = std::is_trivially_copyable_v<T> && !std::is_pointer_v<T> && !is_data<T> &&
                !std::ranges::view<T>;

template <class Range>
concept Values = Contiguous<Range> && Value<std::ranges::range_value_t<Range>>;

template <class Range>
concept Writable = !std::is_const_v<std::remove_reference_t<std::ranges::range_reference_t<Range>>>;

/// Behind Input and Output: `count` blocks of `size` bytes, `stride` bytes apart, or a list.
template <class Byte>
class Data {
 public:
  Data() = default;

  template <Values Range>
    requires std::ranges::borrowed_range<Range> && (std::is_const_v<Byte> || Writable<Range>)
  Data(Range&& values)
      : first_(reinterpret_cast<Byte*>(std::ranges::data(values))),
        size_(std::ranges::size(values) * sizeof(std::ranges::range_value_t<Range>)) {}

  template <Contiguous Range>
    requires std::ranges::borrowed_range<Range> &&
                 std::is_same_v<std::ranges::range_value_t<Range>, Data>
  Data(Range&& parts) : parts_(std::ranges::data(parts)), count_(std::ranges::size(parts)) {}

 private:
  friend struct DataAccess;
  friend class Argument<Byte>;
  template <class T>
  friend class Strided;

  Byte* first_ = nullptr;
  const Data* parts_ = nullptr;
  std::size_t size_ = 0;
  std::size_t count_ = 1;
  std::size_t stride_ = 0;
  bool temporary_ = false;
};

/// What a call takes: all that converts to Data, and also temporaries, which would leave a stored
/// Data dangling.
template <class Byte>
class Argument : public Data<Byte> {
 public:
  Argument() = default;

  template <class Source>
    requires std::is_convertible_v<Source, Data<Byte>>
  Argument(Source&& source) : Data<Byte>(convert(std::forward<Source>(source))) {}

  template <Contiguous Range>
    requires(!std::ranges::borrowed_range<Range> && std::is_convertible_v<Range&, Data<Byte>> &&
             (std::is_const_v<Byte> || !Values<Range>))
  Argument(Range&& temporary) : Data<Byte>(convert(temporary)) {
    this->temporary_ = Values<Range>;
  }

 private:
  static Data<Byte> convert(const Data<Byte>& data) { return data; }
};

using In = Argument<const std::byte>;
using Out = Argument<std::byte>;

template <class T>
class Strided {
 public:
  Strided(T* first, std::size_t count, std::size_t stride, std::size_t block)
      : first_(first), count_(count), stride_(stride), block_(block) {}

  template <class Byte>
    requires(std::is_const_v<Byte> || !std::is_const_v<T>)
  operator Data<Byte>() const {
    Data<Byte> data;
    data.first_ = reinterpret_cast<Byte*>(first_);
    data.size_ = block_ * sizeof(T);
    data.count_ = count_;
    data.stride_ = stride_ * sizeof(T);
    return data;
  }

 private:
  T* first_;
  std::size_t count_;
  std::size_t stride_;
  std::size_t block_;
};

}  // namespace detail

/// The bytes that a call reads, and those it writes. Neither owns them. Each converts from
///  - any contiguous range of trivially copyable values,
///  - strided(...),
///  - a contiguous range of its own kind, such as gather(...) and scatter(...) return. The
///    function sees the parts joined, in order. The list itself need not outlive `async`.
/// `{}` is no bytes at all. A temporary container does not convert, but a call takes one directly:
/// a list, or an input, which it copies in time.
using Input = detail::Data<const std::byte>;
using Output = detail::Data<std::byte>;

/// `count` runs of `block` values, each starting `stride` values after the one before. Column j of
/// a row-major matrix is strided(&matrix[j], rows, columns).
template <class T>
  requires detail::Value<std::remove_const_t<T>>
auto strided(T* first, std::size_t count, std::size_t stride, std::size_t block = 1) {
  return detail::Strided<T>(first, count, stride, block);
}

/// Cuts `values` into spans of `size` values, as the inputs or outputs of a map. The last may be
/// shorter. Throws Error if `size` is 0.
template <detail::Values Range>
  requires std::ranges::borrowed_range<Range>
auto chunks(Range&& values, std::size_t size) {
  if (size == 0) throw Error(ErrorCode::InvalidArgument, "a chunk must hold at least one value");
  std::span rest(std::ranges::data(values), std::ranges::size(values));
  std::vector<decltype(rest)> pieces;
  while (!rest.empty()) {
    pieces.push_back(rest.size() > size ? rest.first(size) : rest);
    rest = rest.subspan(pieces.back().size());
  }
  return pieces;
}

template <class... Parts>
std::array<Input, sizeof...(Parts)> gather(Parts&&... parts) {
  return {Input(std::forward<Parts>(parts))...};
}

template <class... Parts>
std::array<Output, sizeof...(Parts)> scatter(Parts&&... parts) {
  return {Output(std::forward<Parts>(parts))...};
}

}  // namespace rfaas
