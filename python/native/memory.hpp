#pragma once

#include <nanobind/nanobind.h>

#include <memory>

#include "base/bytes.hpp"
#include "python/native/released_gil.hpp"

/// Memory that passes between C++ and Python's buffer protocol. All of it needs the GIL.
namespace rfaas::python {

namespace nb = nanobind;

/// From this size on, a copy is made without the GIL.
inline constexpr std::size_t long_copy = std::size_t{1} << 20;

/// Keeps some memory valid.
using Owner = std::shared_ptr<const void>;

/// An object that exports these bytes, and holds their owner for as long as Python uses them.
nb::object export_bytes(base::Bytes bytes, Owner owner, bool writable);

/// The bytes of a Python object, which cannot be resized meanwhile.
class BufferView {
 public:
  /// Throws nb::python_error unless it has them, in one piece.
  explicit BufferView(nb::handle object, bool writable = false) {
    const int flags = PyBUF_ANY_CONTIGUOUS | (writable ? PyBUF_WRITABLE : 0);
    if (PyObject_GetBuffer(object.ptr(), &view_, flags) != 0) nb::raise_python_error();
  }
  BufferView(const BufferView&) = delete;
  BufferView& operator=(const BufferView&) = delete;
  ~BufferView() { PyBuffer_Release(&view_); }

  [[nodiscard]] base::MutableBytes bytes() const {
    return {static_cast<std::byte*>(view_.buf), static_cast<std::size_t>(view_.len)};
  }

 private:
  Py_buffer view_;  // NOLINT(*-member-init)
};

/// Takes over what a function of Python's C API has returned, or throws what that has raised.
inline nb::object checked(PyObject* result) {
  if (result == nullptr) nb::raise_python_error();
  return nb::steal(result);
}

inline base::Bytes bytes_of(const nb::bytes& object) {
  return {static_cast<const std::byte*>(object.data()), object.size()};
}

}  // namespace rfaas::python
