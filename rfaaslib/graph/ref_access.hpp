#pragma once

#include "rfaas/ref.hpp"
#include "rfaaslib/calls/engine.hpp"

namespace rfaas::detail {

/// The one place that looks inside an UntypedRef, and finds the graph behind a handle.
struct RefAccess {
  static UntypedRef of(Task& task) { return UntypedRef(&task); }
  static Task& task_of(const UntypedRef& ref) {
    if (ref.task_ == nullptr) throw Error(ErrorCode::InvalidArgument, "this Ref holds no value");
    return *ref.task_;
  }
  static Graph& graph_of(const Function& function) { return function.engine_->graph(); }
  static const Callee& callee_of(const Function& function) { return *function.callee_; }
  static Graph& graph_of(const Lease& lease);
};

}  // namespace rfaas::detail
