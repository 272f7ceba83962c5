#pragma once

// For the authors of functions. Header-only: a library built with it links against nothing of ours.
//
//     std::vector<double> scale(std::span<const double> values, double factor);
//     RFAAS_EXPORT(scale);
//
// A typed function takes and returns values: see docs/functions.md for their types. What it throws
// fails that one call.
//
// Its first parameter may be `State&`. Each worker makes one State, with its default constructor,
// on first use, and shares it among the library's functions that take the same type.
//
// A function of this shape, with or without `State&`, instead writes to its caller's memory:
//
//     std::size_t scale(std::span<const In> in, std::span<Out> out);
//
// It returns the elements written. If they would not fit, it returns the number needed, and the
// caller gets an error with that size.

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstdio>
#include <exception>
#include <limits>
#include <span>
#include <type_traits>

#include "rfaas/detail/typed_export.hpp"
#include "rfaas/function.h"

namespace rfaas::detail {

template <class Step>
int report_exceptions(rfaas_call* call, Step step) noexcept {
  const auto fail = [call](const char* reason) {
    static_cast<void>(std::snprintf(call->message, call->message_capacity, "%s", reason));
    return 1;
  };
  try {
    step();
    return 0;
  } catch (const std::exception& error) {
    return fail(error.what());
  } catch (...) {
    return fail("it threw something that is not a std::exception");
  }
}

template <class State>
struct StateOf {
  static int create(rfaas_call* call) {
    return report_exceptions(call, [call] { call->state = new State(); });
  }
  static void destroy(void* state) { delete static_cast<State*>(state); }
  static constexpr rfaas_state callbacks{create, destroy};
};

template <class State>
constexpr const rfaas_state* state_callbacks() {
  if constexpr (std::is_void_v<State>) {
    return nullptr;
  } else {
    return &StateOf<std::remove_const_t<State>>::callbacks;
  }
}

template <class In, class Out, class State>
struct SpanExport {
  static_assert(std::is_trivially_copyable_v<In> && std::is_trivially_copyable_v<Out>,
                "the elements of a function's input and output must be trivially copyable");
  static constexpr std::uint32_t alignment = std::max(alignof(In), alignof(Out));
  static constexpr const rfaas_state* state = state_callbacks<State>();
  static constexpr const char* signature = nullptr;

  template <auto Function>
  static int run(rfaas_call* call) {
    if (call->input_size % sizeof(In) != 0) {
      static_cast<void>(
          std::snprintf(call->message, call->message_capacity,
                        "its input has %zu bytes, which is not a whole number of %zu-byte elements",
                        static_cast<std::size_t>(call->input_size), sizeof(In)));
      return 1;
    }
    const std::span in(static_cast<const In*>(call->input), call->input_size / sizeof(In));
    const std::span out(static_cast<Out*>(call->output), call->output_capacity / sizeof(Out));
    return report_exceptions(call, [&] {
      std::uint64_t elements = 0;
      if constexpr (std::is_void_v<State>) {
        elements = Function(in, out);
      } else {
        elements = Function(*static_cast<State*>(call->state), in, out);
      }
      constexpr std::uint64_t most = std::numeric_limits<std::uint64_t>::max() / sizeof(Out);
      call->output_size = std::min(elements, most) * sizeof(Out);
    });
  }
};

template <class Result, class State, class... Declared>
struct TypedExport {
  using Types = TypedSignature<Result, State, Declared...>;
  static constexpr std::uint32_t alignment = argument_alignment;
  static constexpr const rfaas_state* state = state_callbacks<State>();
  static constexpr const char* signature = text_of<Types>.data();

  template <auto Function>
  static int run(rfaas_call* call) {
    bool has_room = true;
    const int threw = report_exceptions(call, [&] {
      if constexpr (Types::valid) {
        has_room = run_typed<Function>(*call, Types(), std::index_sequence_for<Declared...>());
      }
    });
    return has_room ? threw : 1;
  }
};

template <class In, class Out>
SpanExport<In, Out, void> export_of(std::size_t (*)(std::span<const In>, std::span<Out>));
template <class State, class In, class Out>
SpanExport<In, Out, State> export_of(std::size_t (*)(State&, std::span<const In>, std::span<Out>));

template <class Result, class State, class... Declared>
TypedExport<Result, State, Declared...> export_of(TypedSignature<Result, State, Declared...>);
template <class Pointer>
  requires(std::is_pointer_v<Pointer> && !SpanShaped<Pointer>)
auto export_of(Pointer) -> decltype(detail::export_of(TypedSignatureOf<Pointer>()));

template <auto Function>
using ExportOf = decltype(detail::export_of(Function));

}  // namespace rfaas::detail

/// Offers a function under its own name. Use it at namespace scope, outside any unnamed namespace.
#define RFAAS_EXPORT(name)                                              \
  RFAAS_DETAIL_EXPORT(name, ::rfaas::detail::ExportOf<name>::alignment, \
                      ::rfaas::detail::ExportOf<name>::run<name>,       \
                      ::rfaas::detail::ExportOf<name>::state,           \
                      ::rfaas::detail::ExportOf<name>::signature)
