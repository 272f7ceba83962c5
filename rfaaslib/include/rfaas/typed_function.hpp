#pragma once

#include <string>

#include "rfaas/call.hpp"
#include "rfaas/detail/typed_call.hpp"
#include "rfaas/ref.hpp"

namespace rfaas {

namespace detail {

template <class Parameter, class Argument>
constexpr bool check_submitted() {
  if constexpr (is_ref<Argument>) {
    static_assert(same_encoding<Parameter, typename Argument::value_type>,
                  "the value of this Ref is not of its parameter's type");
  } else if constexpr (!RefRange<Argument>) {
    static_assert(converts_to_parameter<Parameter, Argument> || same_encoding<Parameter, Argument>,
                  "this argument is not of its parameter's type");
  } else if constexpr (kind_of<Parameter> == ValueKind::Sequence) {
    static_assert(same_encoding<ElementOf<Parameter>, typename ElementOf<Argument>::value_type>,
                  "the values of these Refs are not of the type of their parameter's elements");
  } else {
    static_assert(kind_of<Parameter> == ValueKind::Sequence,
                  "Refs in a vector can only be passed for a vector or a span");
  }
  return true;
}

}  // namespace detail

template <class Signature,
          class Parameters = typename detail::TypedSignatureOf<Signature>::Parameters>
class TypedFunction;

/// A function of a lease's library that takes and returns values, from Lease::function<Signature>.
/// Cheap to copy, and safe to use from several threads.
template <class Signature, class... Parameters>
class TypedFunction<Signature, detail::TypeList<Parameters...>> {
  using Types = detail::TypedSignatureOf<Signature>;
  static_assert(!detail::SpanShaped<Signature*>,
                "a function of the shape size_t(span<const In>, span<Out>) is not typed: look it "
                "up without a signature, and call it with execute");
  static_assert(Types::valid);

 public:
  /// What the function returns, with strings and vectors in place of views.
  using Result = detail::OwnedResult<typename Types::Result>;

  [[nodiscard]] const std::string& name() const { return function_.name(); }

  /// The same function, whose calls have these options instead.
  [[nodiscard]] TypedFunction with(const CallOptions& options) const {
    return {function_, options};
  }

  /// Makes a call, waits, and returns its result. Throws Error. For a vector or a span of trivially
  /// copyable values, pass any contiguous range of them.
  Result operator()(detail::Passed<Parameters>... arguments) const {
    return detail::call_typed<Result>(function_, options_, detail::passed_value(arguments)...);
  }

  /// The same, for arguments that only travel as the parameters do, such as a vector of strings for
  /// a span of string views.
  template <class... Arguments>
    requires(detail::needs_other_types(detail::TypeList<Parameters...>(),
                                       detail::TypeList<Arguments...>()))
  Result operator()(const Arguments&... arguments) const {
    return detail::call_typed<Result>(
        function_, options_,
        detail::passed_value(static_cast<detail::PassedAs<Parameters, Arguments>>(arguments))...);
  }

  /// The same, where some arguments are Refs.
  template <class... Arguments>
    requires((detail::is_ref<Arguments> || detail::RefRange<Arguments>) || ...)
  Result operator()(const Arguments&... arguments) const {
    return submit(arguments...).get();
  }

  /// Makes a call without waiting, and leaves its result with the workers. The arguments are copied
  /// at once. One above 1 KiB is put, and may throw as that does. Otherwise only a wrong argument
  /// throws here, and any other failure comes from the Ref.
  Ref<Result> submit(detail::Passed<Parameters>... arguments) const {  // NOLINT(*-use-nodiscard)
    return detail::submit_typed<Result>(function_, options_, detail::passed_value(arguments)...);
  }

  /// The same, where any argument may be a Ref of this lease: the call runs once that has its
  /// value. A vector or a span of Refs stands for a vector or a span of their values.
  template <class... Arguments>
    requires(sizeof...(Arguments) == sizeof...(Parameters))
  Ref<Result> submit(const Arguments&... arguments) const {  // NOLINT(*-use-nodiscard)
    static_assert((detail::check_submitted<Parameters, Arguments>() && ...));
    return detail::submit_typed<Result>(
        function_, options_,
        detail::passed_value(static_cast<detail::PassedAs<Parameters, Arguments>>(arguments))...);
  }

 private:
  friend class Lease;
  TypedFunction(const Function& function, const CallOptions& options)
      : function_(function), options_(options) {}

  Function function_;
  CallOptions options_;
};

}  // namespace rfaas
