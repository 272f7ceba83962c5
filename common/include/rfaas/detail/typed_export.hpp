#pragma once

// Runs a typed function for an executor: decodes its arguments, and encodes its result.

#include "rfaas/detail/signature.hpp"
#include "rfaas/function.h"

namespace rfaas::detail {

[[noreturn, gnu::noinline, gnu::cold]] inline void refuse_input(const char* signature,
                                                                const std::string& fault) {
  throw std::invalid_argument("its arguments do not fit " + std::string(signature) + ": " + fault);
}

template <class T>
T decode_argument(const rfaas_argument& argument, ViewStorage& storage) {
  if (argument.elements == nullptr) [[likely]] {
    return detail::decode<T>({static_cast<const std::byte*>(argument.data), argument.size},
                             storage);
  }
  if constexpr (FlatSequence<T> && is_view<T> && kind_of<T> == ValueKind::Sequence) {
    using Element = ElementOf<T>;
    std::byte* const joined = storage.allocate<Element>(argument.size);
    for (std::size_t place = 0; place < argument.size; ++place) {
      const rfaas_argument& element = argument.elements[place];
      check_flat_value<Element>({static_cast<const std::byte*>(element.data),
                                 element.elements == nullptr ? element.size : 0});
      std::memcpy(joined + place * sizeof(Element), element.data, sizeof(Element));
    }
    return make_view<T>(reinterpret_cast<const Element*>(joined), argument.size);
  } else if constexpr (kind_of<T> == ValueKind::Sequence) {
    std::size_t place = 0;
    return collect_sequence<T>(
        storage, [&] { return place < argument.size; },
        [&] { return decode_argument<ElementOf<T>>(argument.elements[place++], storage); });
  } else {
    throw std::invalid_argument("a list of values is no " + std::string(type_name<T>));
  }
}

/// A large flat value is used where it lies, and not copied to the stack.
template <class Declared, class Value = std::remove_cvref_t<Declared>>
using HeldArgument = std::conditional_t<std::is_lvalue_reference_v<Declared> &&
                                            (is_flat<Value> && sizeof(Value) > 64),
                                        const Value&, Value>;

template <class Held>
Held hold_argument(const rfaas_argument& argument, ViewStorage& storage, const char* signature,
                   std::size_t place) {
  using Value = std::remove_cvref_t<Held>;
  try {
    if constexpr (std::is_reference_v<Held>) {
      const EncodedBytes bytes(static_cast<const std::byte*>(argument.data),
                               argument.elements == nullptr ? argument.size : 0);
      check_flat_value<Value>(bytes);
      return *view_flat_values<Value>(bytes, storage);
    } else {
      return decode_argument<Value>(argument, storage);
    }
  } catch (const std::invalid_argument& error) {
    refuse_input(signature, "in argument " + std::to_string(place + 1) + ", " + error.what());
  }
}

/// Finds the arguments of a call, whether they lie apart or are joined in its input.
template <class... Values, std::size_t... Places>
[[gnu::always_inline]] inline auto find_arguments(const rfaas_call& call, const char* signature,
                                                  std::index_sequence<Places...> /*places*/) {
  using Joined = JoinedLayout<Values...>;
  using Arguments = std::array<rfaas_argument, Joined::count>;
  if (call.arguments != nullptr) {
    if (call.argument_count != Joined::count) [[unlikely]] {
      refuse_input(signature, "there are " + std::to_string(call.argument_count));
    }
    return Arguments{call.arguments[Places]...};
  }

  const auto* const input = static_cast<const std::byte*>(call.input);
  const std::size_t total = call.input_size;
  std::size_t end = Joined::list_size;
  [[maybe_unused]] const auto next = [&]<std::size_t Place>() -> rfaas_argument {
    const std::size_t start = next_argument_offset(end);
    SizePrefix size = std::get<Place>(Joined::fixed_sizes);
    if (Place + 1 == Joined::count) {
      size = total - start;
    } else if (Joined::is_listed(Place) && start <= total) {
      std::memcpy(&size, input + Joined::list_offset(Place), sizeof(size));
    }
    if (start > total || size > total - start) [[unlikely]] {
      refuse_input(signature, "they are cut off after " + std::to_string(total) + " bytes");
    }
    end = start + size;
    return {input + start, size, nullptr};
  };
  if (Joined::count == 0 && total != 0) [[unlikely]] {
    refuse_input(signature, "there are " + std::to_string(total) + " bytes too many");
  }
  return Arguments { next.template operator()<Places>()... };
}

/// False if the executor has no room for it, and has said why.
template <class Result>
bool write_result(rfaas_call& call, const Result& result) {
  const std::size_t size = detail::encoded_size(result);
  call.output_size = size;
  if (size > call.output_capacity) [[unlikely]] {
    if (call.grow_output == nullptr) return true;
    if (call.grow_output(&call, size) != 0) return false;
  }
  detail::encode(result, static_cast<std::byte*>(call.output));
  call.output_size = size;
  return true;
}

/// Throws what the function does, and std::invalid_argument for arguments that do not fit it.
template <auto Function, class Result, class State, class... Declared, std::size_t... Places>
[[gnu::always_inline]] inline bool run_typed(rfaas_call& call,
                                             TypedSignature<Result, State, Declared...> /*types*/,
                                             std::index_sequence<Places...> places) {
  const char* const signature = signature_text<decltype(Function)>.data();
  [[maybe_unused]] const auto arguments = find_arguments<Declared...>(call, signature, places);
  [[maybe_unused]] ViewStorage storage;
  // They outlive the result, which may be a view of them.
  [[maybe_unused]] std::tuple<HeldArgument<Declared>...> held{hold_argument<HeldArgument<Declared>>(
      std::get<Places>(arguments), storage, signature, Places)...};
  const auto invoke = [&]() -> Result {
    if constexpr (std::is_void_v<State>) {
      return Function(std::forward<HeldArgument<Declared>>(std::get<Places>(held))...);
    } else {
      return Function(*static_cast<State*>(call.state),
                      std::forward<HeldArgument<Declared>>(std::get<Places>(held))...);
    }
  };
  if constexpr (std::is_void_v<Result>) {
    invoke();
    call.output_size = 0;
    return true;
  } else {
    return detail::write_result(call, invoke());
  }
}

}  // namespace rfaas::detail
