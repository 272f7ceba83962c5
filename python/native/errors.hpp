#pragma once

#include "python/native/memory.hpp"
#include "rfaas/error.hpp"

namespace rfaas::python {

/// The same as an `rfaas.Error`.
inline nb::object to_python(const Error& error) {
  const std::string_view code = to_string(error.code());
  const std::string_view text = error.what();
  const nb::object message =
      checked(PyUnicode_DecodeUTF8(text.data(), static_cast<Py_ssize_t>(text.size()), "replace"));
  return nb::module_::import_("rfaas._errors")
      .attr("make_error")(nb::str(code.data(), code.size()), message, error.size_needed());
}

[[noreturn]] inline void raise_in_python(nb::handle exception) {
  PyErr_SetObject(exception.type().ptr(), exception.ptr());
  nb::raise_python_error();
}

}  // namespace rfaas::python
