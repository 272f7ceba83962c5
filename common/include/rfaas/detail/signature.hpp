#pragma once

// What both ends know about a function from its type.

#include "rfaas/encoding.hpp"

namespace rfaas::detail {

// The two shapes whose input and output are spans that the caller provides.
template <class In, class Out>
void match_span_shape(std::size_t (*)(std::span<const In>, std::span<Out>));
template <class State, class In, class Out>
void match_span_shape(std::size_t (*)(State&, std::span<const In>, std::span<Out>));

template <class Pointer>
concept SpanShaped = requires(Pointer function) { detail::match_span_shape(function); };

template <class T>
inline constexpr bool is_writable_reference =
    std::is_lvalue_reference_v<T> && !std::is_const_v<std::remove_reference_t<T>>;

template <class T>
constexpr bool has_writable_span() {
  if constexpr (kind_of<T> == ValueKind::Custom) {
    return false;
  } else if constexpr (is_view<T> && requires { typename T::element_type; }) {
    return !std::is_const_v<typename T::element_type> || has_writable_span<ElementOf<T>>();
  } else {
    return []<class... Parts>(TypeList<Parts...>) {
      return (has_writable_span<Parts>() || ...);
    }(PartsOf<T>());
  }
}

template <class Parameter>
constexpr bool check_parameter() {
  using Value = std::remove_cvref_t<Parameter>;
  constexpr bool writes = is_writable_reference<Parameter> || has_writable_span<Value>();
  static_assert(!writes,
                "a typed function cannot write to its caller's values: take them as const, and "
                "return the result. Only a first parameter, the state, may be a plain reference");
  return check_can_travel<Value>() && !writes;
}

template <class Result>
constexpr bool check_result() {
  if constexpr (std::is_void_v<Result>) {
    return true;
  } else {
    return check_can_travel<std::remove_cvref_t<Result>>();
  }
}

/// `StateType` is void if there is none. The caller passes the `Declared` parameters.
template <class ResultType, class StateType, class... Declared>
struct TypedSignature {
  using Result = std::remove_cvref_t<ResultType>;
  using State = StateType;
  using Parameters = TypeList<std::remove_cvref_t<Declared>...>;

  static constexpr bool valid = (check_result<ResultType>() && ... && check_parameter<Declared>());

  static constexpr void write(TextWriter& text) {
    if constexpr (valid) {
      text.add("(");
      write_types(text, Parameters());
      text.add(")->");
      if constexpr (std::is_void_v<Result>) {
        text.add("void");
      } else {
        write_type<Result>(text);
      }
    }
  }
};

template <class Result, class... Declared>
TypedSignature<Result, void, Declared...> typed_signature_of(Result (*)(Declared...));
template <class Result, class State, class... Declared>
  requires(!std::is_const_v<State>)
TypedSignature<Result, State, Declared...> typed_signature_of(Result (*)(State&, Declared...));

/// Of a function type, or of a pointer to one.
template <class Function>
using TypedSignatureOf = decltype(detail::typed_signature_of(std::decay_t<Function>()));

/// Such as "(list<f64>,str)->f64". A zero byte follows it.
template <class Function>
inline constexpr std::string_view signature_text = text_of<TypedSignatureOf<Function>>;

/// Where arguments are joined into one input, each starts at a multiple of this. Before them come
/// the sizes of those whose size varies, but for the last argument, which has the rest.
inline constexpr std::size_t argument_alignment = 8;

constexpr std::size_t next_argument_offset(std::size_t end) {
  return (end + argument_alignment - 1) & ~(argument_alignment - 1);
}

template <class... Values>
struct JoinedLayout {
  static constexpr std::size_t count = sizeof...(Values);
  static constexpr std::array<std::size_t, count> fixed_sizes{fixed_size<Values>...};

  static constexpr bool is_listed(std::size_t place) {
    return fixed_sizes[place] == 0 && place + 1 != count;
  }

  /// The bytes of the list of sizes that come before this argument's.
  static constexpr std::size_t list_offset(std::size_t place) {
    std::size_t offset = 0;
    for (std::size_t i = 0; i < place; ++i) offset += is_listed(i) ? sizeof(SizePrefix) : 0;
    return offset;
  }
  static constexpr std::size_t list_size = list_offset(count);
};

}  // namespace rfaas::detail
