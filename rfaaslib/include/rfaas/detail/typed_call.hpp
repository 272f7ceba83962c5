#pragma once

// The caller's half of a typed call: it encodes the arguments, and decodes the result.

#include "rfaas/call.hpp"
#include "rfaas/detail/signature.hpp"

namespace rfaas::detail {

/// Arguments and results up to this size are encoded on the stack.
inline constexpr std::size_t small_call_size = 504;

struct EncodableArgument {
  const void* value;
  std::size_t size;
  const std::byte* bytes;  ///< Its encoding, if that already lies in memory.
  void (*encode)(const void* value, std::byte* to);
};

struct ResultReader {
  void* result;
  std::size_t fixed_size;  ///< 0 if it has none.
  void (*read)(void* result, EncodedBytes bytes);
};

/// The one place that makes typed calls with a Function. All of these throw Error.
struct TypedAccess {
  RFAAS_API static void check_signature(const Function& function, std::string_view expected);
  RFAAS_API static void call(const Function& function, std::span<const EncodableArgument> arguments,
                             const ResultReader& reader, const CallOptions& options);
  [[noreturn]] RFAAS_API static void refuse_result(const Function& function, const char* reason);
};

// --- What a caller may pass.

/// Stands for a vector or a span of flat elements, and copies none of them.
template <class Element>
struct FlatElements {
  FlatElements() = default;
  FlatElements(std::initializer_list<Element> list) : elements(std::data(list), list.size()) {}

  template <Contiguous Range>
    requires std::is_same_v<std::ranges::range_value_t<Range>, Element>
  FlatElements(const Range& range) : elements(std::ranges::data(range), std::ranges::size(range)) {}

  std::span<const Element> elements;
};

template <class Parameter>
struct Passing {
  using Type = const Parameter&;
};
template <FlatSequence Parameter>
struct Passing<Parameter> {
  using Type = FlatElements<ElementOf<Parameter>>;
};
template <FlatSequence Parameter>
  requires requires { typename Parameter::traits_type; }
struct Passing<Parameter> {
  using Type = std::basic_string_view<ElementOf<Parameter>>;
};

template <class Parameter>
using Passed = typename Passing<Parameter>::Type;

template <class T>
const T& passed_value(const T& value) {
  return value;  // NOLINT(bugprone-return-const-ref-from-parameter): it is used at once.
}
template <class Element>
const std::span<const Element>& passed_value(const FlatElements<Element>& passed) {
  return passed.elements;
}

template <class Parameter, class Argument>
inline constexpr bool converts_to_parameter =
    std::is_convertible_v<const Argument&, Passed<Parameter>>;

template <class Parameter, class Argument>
using PassedAs = std::conditional_t<converts_to_parameter<Parameter, Argument>, Passed<Parameter>,
                                    const Argument&>;

/// Whether the arguments fit, though not all by conversion.
template <class... Parameters, class... Arguments>
constexpr bool needs_other_types(TypeList<Parameters...> /*parameters*/,
                                 TypeList<Arguments...> /*arguments*/) {
  if constexpr (sizeof...(Parameters) != sizeof...(Arguments)) {
    return false;
  } else if constexpr ((converts_to_parameter<Parameters, Arguments> && ...)) {
    return false;
  } else {
    return (
        (converts_to_parameter<Parameters, Arguments> || same_encoding<Parameters, Arguments>) &&
        ...);
  }
}

// --- The call.

template <class Result>
struct ResultOwner {
  using Type = Owned<Result>;
};
template <>
struct ResultOwner<void> {
  using Type = void;
};

template <class Result>
using OwnedResult = typename ResultOwner<Result>::Type;

template <class T>
EncodableArgument encodable(const T& value) {
  const void* bytes = nullptr;
  if constexpr (is_flat<T>) bytes = std::addressof(value);
  if constexpr (FlatSequence<T>) bytes = value.data();
  return {std::addressof(value), detail::encoded_size(value), static_cast<const std::byte*>(bytes),
          [](const void* erased, std::byte* to) {
            detail::encode(*static_cast<const T*>(erased), to);
          }};
}

template <class Result>
Result decode_result(const Function& function, EncodedBytes bytes) {
  try {
    return detail::decode<Result>(bytes);
  } catch (const std::invalid_argument& error) {
    TypedAccess::refuse_result(function, error.what());
  }
}

template <class... Values>
std::size_t joined_size(const Values&... values) {
  std::size_t end = JoinedLayout<Values...>::list_size;
  ((end = next_argument_offset(end) + detail::encoded_size(values)), ...);
  return end;
}

/// Writes `joined_size` bytes.
template <class... Values>
void join_arguments([[maybe_unused]] std::byte* to, const Values&... values) {
  using Joined = JoinedLayout<Values...>;
  [[maybe_unused]] std::size_t end = Joined::list_size;
  [[maybe_unused]] std::size_t place = 0;
  [[maybe_unused]] const auto add = [&](const auto& value) {
    const std::size_t start = next_argument_offset(end);
    for (; end < start; ++end) to[end] = {};
    end = static_cast<std::size_t>(detail::encode(value, to + start) - to);
    if (Joined::is_listed(place))
      detail::encode(SizePrefix{end - start}, to + Joined::list_offset(place));
    ++place;
  };
  (add(values), ...);
}

template <class Result, class... Values>
[[gnu::noinline]] Result call_with_argument_list(const Function& function,
                                                 const CallOptions& options,
                                                 const Values&... values) {
  const std::array<EncodableArgument, sizeof...(Values)> arguments{detail::encodable(values)...};
  if constexpr (std::is_void_v<Result>) {
    TypedAccess::call(function, arguments, {nullptr, 0, [](void*, EncodedBytes) {}}, options);
  } else {
    struct Destination {
      const Function& function;
      std::optional<Result> result{};
    } destination{function};
    const auto read = [](void* erased, EncodedBytes bytes) {
      Destination& to = *static_cast<Destination*>(erased);
      to.result.emplace(decode_result<Result>(to.function, bytes));
    };
    TypedAccess::call(function, arguments, {&destination, fixed_size<Result>, read}, options);
    return std::move(*destination.result);
  }
}

/// A small call with a result of a fixed size is an ordinary one, between two arrays on the stack.
template <class Result, class... Values>
Result call_typed(const Function& function, const CallOptions& options, const Values&... values) {
  using Sized = std::conditional_t<std::is_void_v<Result>, char, Result>;
  if constexpr (fixed_size<Sized> != 0 && fixed_size<Sized> <= small_call_size &&
                (0 + ... + fixed_size<Values>) <= small_call_size) {
    if (const std::size_t size = detail::joined_size(values...); size <= small_call_size)
        [[likely]] {
      std::array<std::byte, small_call_size> input;
      detail::join_arguments(input.data(), values...);
      if constexpr (std::is_void_v<Result>) {
        function.execute(std::span(input.data(), size), {}, options);
        return;
      } else {
        std::array<std::byte, fixed_size<Result>> output;
        const std::size_t written =
            function.execute(std::span(input.data(), size), output, options);
        return decode_result<Result>(function, {output.data(), written});
      }
    }
  }
  return call_with_argument_list<Result>(function, options, values...);
}

}  // namespace rfaas::detail
