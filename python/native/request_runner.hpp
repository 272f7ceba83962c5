#pragma once

#include <unordered_map>

#include "base/os/fork.hpp"
#include "python/native/borrowing.hpp"
#include "rfaas/function.h"

namespace rfaas::python {

/// Runs a worker's Python tasks. All of it needs the GIL.
class RequestRunner {
 public:
  /// `hooks` is the Hooks of _rfaas_worker/main.py.
  explicit RequestRunner(nb::handle hooks);

  /// What a task raises is its result. This fails only if it can give none.
  int run(rfaas_call& call);

 private:
  int run_task(rfaas_call& call, nb::list& chunk_results);
  nb::object read(const IncomingMessage& message, nb::handle loads, bool writable);
  nb::object function_of(const IncomingMessage& request);
  int reply(rfaas_call& call, MessageKind kind, nb::handle value);

  nb::object loads_;
  nb::object loads_with_;
  nb::object dumps_;
  nb::object describe_;
  nb::object broken_;
  bool keeps_functions_;
  std::unordered_map<std::uint64_t, nb::object> functions_;
  Borrower borrower_;
  base::ForkMark process_;
};

}  // namespace rfaas::python
