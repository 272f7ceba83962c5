#include "python/native/memory.hpp"

#include <array>

namespace rfaas::python {
namespace {

// This is no nanobind class, since a worker may have both of our modules loaded.
struct ExportedMemory {
  PyObject head;
  base::Bytes bytes;
  Owner owner;
  bool writable;
};

int describe_memory(PyObject* self, Py_buffer* view, int flags) {
  const auto& memory = *reinterpret_cast<ExportedMemory*>(self);
  return PyBuffer_FillInfo(view, self, const_cast<std::byte*>(memory.bytes.data()),
                           static_cast<Py_ssize_t>(memory.bytes.size()), memory.writable ? 0 : 1,
                           flags);
}

Py_ssize_t memory_length(PyObject* self) {
  return static_cast<Py_ssize_t>(reinterpret_cast<ExportedMemory*>(self)->bytes.size());
}

void destroy_memory(PyObject* self) {
  PyTypeObject* const type = Py_TYPE(self);
  std::destroy_at(&reinterpret_cast<ExportedMemory*>(self)->owner);
  type->tp_free(self);
  Py_DECREF(type);
}

PyTypeObject* memory_type() {
  static std::array<PyType_Slot, 4> slots{
      {{Py_bf_getbuffer, reinterpret_cast<void*>(describe_memory)},
       {Py_sq_length, reinterpret_cast<void*>(memory_length)},
       {Py_tp_dealloc, reinterpret_cast<void*>(destroy_memory)},
       {0, nullptr}}};
  static PyType_Spec spec{"rfaas.Memory", sizeof(ExportedMemory), 0,
                          Py_TPFLAGS_DEFAULT | Py_TPFLAGS_DISALLOW_INSTANTIATION, slots.data()};
  static PyObject* type = nullptr;  // The GIL guards it, and could deadlock with a static's guard.
  if (type == nullptr) type = checked(PyType_FromSpec(&spec)).release().ptr();
  return reinterpret_cast<PyTypeObject*>(type);
}

}  // namespace

nb::object export_bytes(base::Bytes bytes, Owner owner, bool writable) {
  nb::object object = checked(PyType_GenericAlloc(memory_type(), 0));
  auto& memory = *reinterpret_cast<ExportedMemory*>(object.ptr());
  memory.bytes = bytes;
  std::construct_at(&memory.owner, std::move(owner));
  memory.writable = writable;
  return object;
}

}  // namespace rfaas::python
