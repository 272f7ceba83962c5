#pragma once

#include "python/native/memory.hpp"
#include "rfaas/lease.hpp"

namespace rfaas::python {

/// Calls a library's function. It waits without the GIL, and cancels the call on Ctrl-C.
class NativeFunction {
 public:
  NativeFunction(std::shared_ptr<Lease> lease, std::string_view name);

  [[nodiscard]] const Function& function() const { return function_; }

  /// Either buffer may be None. Returns the bytes of output.
  std::size_t execute(nb::handle input, nb::handle output, const CallOptions& options) const;

  /// Takes a buffer with each argument's encoding, and returns one with the result's.
  nb::object call_typed(const nb::list& arguments, std::size_t fixed_result_size,
                        const CallOptions& options) const;

 private:
  std::shared_ptr<Lease> lease_;
  Function function_;
};

}  // namespace rfaas::python
