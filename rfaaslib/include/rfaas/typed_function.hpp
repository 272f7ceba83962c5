#pragma once

#include <string>

#include "rfaas/call.hpp"
#include "rfaas/detail/typed_call.hpp"

namespace rfaas {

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

 private:
  friend class Lease;
  TypedFunction(const Function& function, const CallOptions& options)
      : function_(function), options_(options) {}

  Function function_;
  CallOptions options_;
};

}  // namespace rfaas
