#include "python/native/function_cache.hpp"

#include <nanobind/stl/string.h>

namespace rfaas::python {

bool FunctionCache::Guard::holds() const {
  if (!PyDict_Check(holder.ptr())) return nb::getattr(holder, key, holder).is(value);
  if (key.is_none()) return PyDict_Size(holder.ptr()) == PyLong_AsSsize_t(value.ptr());
  const PyObject* const found = PyDict_GetItem(holder.ptr(), key.ptr());
  return (found != nullptr ? found : holder.ptr()) == value.ptr();
}

FunctionCache::Entry FunctionCache::find(nb::handle function) {
  constexpr std::size_t most_known = 256;
  if (const auto found = known_.find(function.ptr()); found != known_.end()) {
    if (std::ranges::all_of(found->second.guards, &Guard::holds)) return found->second.entry;
    // Dropping an object may run Python code, and so comes after each change to the table.
    const auto outdated = known_.extract(found);
  }

  const nb::object description = nb::object(describe_)(function);
  CachedFunction known{
      nb::borrow(function), {&callee_named(nb::cast<std::string>(description[0])), {}}, {}};
  if (description[1].is_none()) return known.entry;
  known.entry.pickle = nb::cast<nb::bytes>(description[1]);
  known.entry.id = ++last_id_;
  for (const nb::handle guard : nb::object(description[2])) {
    known.guards.push_back({guard[0], guard[1], guard[2]});
  }
  if (known_.size() >= most_known) std::exchange(known_, {});
  Entry entry = known.entry;
  known_.try_emplace(function.ptr(), std::move(known));
  return entry;
}

detail::Callee& FunctionCache::callee_named(const std::string& name) {
  constexpr std::size_t most_names = 4096;
  const bool has_room = callees_.size() < most_names || callees_.contains(name);
  const auto [place, is_new] = callees_.try_emplace(has_room ? name : runner_.name);
  detail::Callee& callee = place->second;
  if (is_new) {
    callee.name = place->first;
    callee.index = runner_.index;
    callee.signature = runner_.signature;
  }
  return callee;
}

void FunctionCache::close() { std::exchange(known_, {}); }

}  // namespace rfaas::python
