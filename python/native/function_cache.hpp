#pragma once

#include <unordered_map>
#include <vector>

#include "python/native/memory.hpp"
#include "rfaaslib/calls/call.hpp"

namespace rfaas::python {

/// What a pool knows of the functions that it has been given. All of it needs the GIL.
class FunctionCache {
 public:
  struct Entry {
    detail::Callee* callee = nullptr;
    nb::bytes pickle;  ///< Not valid if the function must be pickled with its arguments.
    std::uint64_t id = 0;
  };

  /// `describe` returns a function's name, its pickle or None, and the guards of _functions.py.
  /// `runner` is the workers' function that runs them all.
  FunctionCache(nb::object describe, const detail::Callee& runner)
      : describe_(std::move(describe)), runner_(runner) {}

  /// Throws nb::python_error.
  Entry find(nb::handle function);

  /// Lets go of every Python object.
  void close();

 private:
  struct Guard {
    nb::object holder;
    nb::object key;
    nb::object value;

    [[nodiscard]] bool holds() const;
  };
  struct CachedFunction {
    nb::object function;
    Entry entry;
    std::vector<Guard> guards;
  };

  detail::Callee& callee_named(const std::string& name);

  nb::object describe_;
  const detail::Callee& runner_;
  std::unordered_map<PyObject*, CachedFunction> known_;
  std::uint64_t last_id_ = 0;

  // One for each name, so that the scheduler learns which of them are brief.
  std::unordered_map<std::string, detail::Callee> callees_;
};

}  // namespace rfaas::python
