#pragma once

// For the authors of functions. Header-only: a library built with it links against nothing of ours.
//
//     std::size_t scale(std::span<const double> in, std::span<double> out);
//     RFAAS_EXPORT(scale);
//
// A function returns the elements written. If they would not fit, it returns the number needed, and
// the caller gets an error with that size. What it throws fails that one call.
//
// It may take `State&` before the spans. Each worker makes one State, with its default constructor,
// on first use, and shares it among the library's functions that take the same type.

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstdio>
#include <exception>
#include <limits>
#include <span>
#include <type_traits>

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

template <class In, class Out, class State>
struct Signature {
  static_assert(std::is_trivially_copyable_v<In> && std::is_trivially_copyable_v<Out>,
                "the elements of a function's input and output must be trivially copyable");
  static constexpr std::uint32_t alignment = std::max(alignof(In), alignof(Out));

  static constexpr const rfaas_state* state() {
    if constexpr (std::is_void_v<State>) {
      return nullptr;
    } else {
      return &StateOf<std::remove_const_t<State>>::callbacks;
    }
  }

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

// These are the two shapes that RFAAS_EXPORT accepts.
template <class In, class Out>
Signature<In, Out, void> signature_of(std::size_t (*)(std::span<const In>, std::span<Out>));
template <class State, class In, class Out>
Signature<In, Out, State> signature_of(std::size_t (*)(State&, std::span<const In>,
                                                       std::span<Out>));

template <auto Function>
using SignatureOf = decltype(signature_of(Function));

}  // namespace rfaas::detail

/// Offers a function under its own name. Use it at namespace scope, outside any unnamed namespace.
#define RFAAS_EXPORT(name)                                                 \
  RFAAS_DETAIL_EXPORT(name, ::rfaas::detail::SignatureOf<name>::alignment, \
                      ::rfaas::detail::SignatureOf<name>::run<name>,       \
                      ::rfaas::detail::SignatureOf<name>::state(), nullptr)
