#include "python/native/message.hpp"

#include <marshal.h>

#include <algorithm>
#include <cstring>
#include <new>
#include <random>
#include <stdexcept>

namespace rfaas::python {
namespace {

constexpr std::size_t buffer_alignment = 64;

constexpr std::size_t next_buffer_offset(std::size_t end) {
  return (end + buffer_alignment - 1) & ~(buffer_alignment - 1);
}

/// Whether marshal gives the same as pickle would. It would turn any buffer into bytes.
class PlainnessCheck {
 public:
  bool operator()(PyObject* value, int depth = 0) {
    const PyTypeObject* const type = Py_TYPE(value);
    if (type == &PyLong_Type || type == &PyFloat_Type || type == &PyUnicode_Type ||
        type == &PyBytes_Type || type == &PyBool_Type || value == Py_None) {
      return true;
    }
    if (depth == deepest) return false;
    if (type == &PyTuple_Type || type == &PyList_Type) {
      const std::span items(PySequence_Fast_ITEMS(value), static_cast<std::size_t>(Py_SIZE(value)));
      return spend(Py_SIZE(value)) &&
             std::ranges::all_of(items, [&](PyObject* item) { return (*this)(item, depth + 1); });
    }
    if (type != &PyDict_Type || !spend(PyDict_Size(value))) return false;
    PyObject* key = nullptr;
    PyObject* item = nullptr;
    for (Py_ssize_t position = 0; PyDict_Next(value, &position, &key, &item) != 0;) {
      if (!(*this)(key, depth + 1) || !(*this)(item, depth + 1)) return false;
    }
    return true;
  }

 private:
  // These bound the walk through containers that are shared or hold themselves.
  static constexpr int deepest = 8;
  bool spend(Py_ssize_t items) { return (items_left_ -= items) >= 0; }

  Py_ssize_t items_left_ = Py_ssize_t{1} << 20;
};

std::uint64_t next_serial() {
  static std::mt19937_64 random(std::random_device{}());
  return random();
}

std::byte* append(std::byte* to, base::Bytes bytes) {
  if (!bytes.empty()) std::memcpy(to, bytes.data(), bytes.size());
  return to + bytes.size();
}

/// Lets other threads run during a long copy.
template <class Copy>
void copy_bytes_of_size(std::size_t size, Copy copy) {
  std::optional<ReleasedGil> released;
  if (size >= long_copy) released.emplace();
  copy();
}

}  // namespace

OutgoingMessage::OutgoingMessage(MessageHead head, base::Bytes function, nb::handle value,
                                 nb::handle dumps)
    : head_(head), function_(function) {
  if (PlainnessCheck()(value.ptr())) {
    value_ = nb::steal<nb::bytes>(PyMarshal_WriteObjectToString(value.ptr(), Py_MARSHAL_VERSION));
    if (!value_.is_valid()) PyErr_Clear();  // It has a string of 2 GiB or more.
  }
  if (!value_.is_valid()) {
    const nb::object pickled = dumps(value);
    head_.is_pickled = true;
    value_ = nb::cast<nb::bytes>(pickled[0]);
    for (const nb::handle buffer : nb::object(pickled[1])) {
      (buffers_ ? *buffers_ : buffers_.emplace()).emplace_back(buffer);
      ++head_.buffers;
    }
  }
  head_.function_size = function.size();
  head_.value_size = value_.size();
  size_ = sizeof head_ + head_.buffers * sizeof(std::uint64_t) + function.size() + value_.size();
  if (!buffers_) return;
  for (const BufferView& buffer : *buffers_) {
    size_ = next_buffer_offset(size_) + buffer.bytes().size();
  }
  if (size_ >= large_message) head_.serial = next_serial();
}

void OutgoingMessage::write(std::byte* to) const {
  std::byte* end = append(to, std::as_bytes(std::span(&head_, 1)));
  for (std::size_t i = 0; i < head_.buffers; ++i, end += sizeof(std::uint64_t)) {
    base::store<std::uint64_t>(end, (*buffers_)[i].bytes().size());
  }
  end = append(append(end, function_), bytes_of(value_));
  if (!buffers_) return;
  copy_bytes_of_size(size_, [&] {
    for (const BufferView& buffer : *buffers_) {
      end = append(to + next_buffer_offset(static_cast<std::size_t>(end - to)), buffer.bytes());
    }
  });
}

IncomingMessage::IncomingMessage(base::Bytes bytes) : bytes_(bytes) {
  std::size_t end = 0;
  const auto take = [&](std::size_t size) {
    if (end > bytes.size() || size > bytes.size() - end) {
      throw std::invalid_argument("a Python worker's message is cut off");
    }
    end += size;
  };
  take(sizeof head_);
  std::memcpy(&head_, bytes.data(), sizeof head_);
  take(head_.buffers * sizeof(std::uint64_t));
  take(head_.function_size);
  value_offset_ = end;
  take(head_.value_size);
  for (std::size_t i = 0; i < head_.buffers; ++i) {
    end = next_buffer_offset(end);
    take(buffer_size(i));
  }
}

std::size_t IncomingMessage::buffer_size(std::size_t index) const {
  return base::load<std::uint64_t>(bytes_.data() + sizeof head_ + index * sizeof(std::uint64_t));
}

nb::bytes IncomingMessage::function() const {
  return nb::bytes(bytes_.data() + value_offset_ - head_.function_size, head_.function_size);
}

nb::object IncomingMessage::value(nb::handle loads, Place place, bool writable) const {
  const auto* const data = reinterpret_cast<const char*>(bytes_.data() + value_offset_);
  if (!head_.is_pickled) {
    return checked(PyMarshal_ReadObjectFromString(data, static_cast<Py_ssize_t>(head_.value_size)));
  }
  if (head_.buffers != 0 && !place.owner) {
    constexpr std::align_val_t alignment{buffer_alignment};
    auto* const copy = static_cast<std::byte*>(::operator new(bytes_.size(), alignment));
    place = {copy, Owner(copy, [](std::byte* memory) { ::operator delete(memory, alignment); })};
    copy_bytes_of_size(bytes_.size(), [&] { append(copy, bytes_); });
  }
  nb::list buffers;
  for (std::size_t i = 0, end = value_offset_ + head_.value_size; i < head_.buffers; ++i) {
    const std::size_t start = next_buffer_offset(end);
    const std::size_t size = buffer_size(i);
    buffers.append(export_bytes({place.start + start, size}, place.owner, writable));
    end = start + size;
  }
  return loads(nb::bytes(data, head_.value_size), buffers);
}

}  // namespace rfaas::python
