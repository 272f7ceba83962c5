#pragma once

#include <cstdint>
#include <deque>
#include <optional>

#include "python/native/memory.hpp"

/// What a pool and its workers send each other, as the input and the result of an ordinary call:
///
///     head | each buffer's size | the function's pickle | the value | the buffers, 64-aligned
///
/// The value is marshalled if it is made of plain built-in objects, and else pickled, with its
/// arrays in the buffers. Both ends run the same release, so the format may change with any.
namespace rfaas::python {

enum class MessageKind : std::uint8_t {
  Call,    ///< (args, kwargs or None), and then the function if it is not given apart.
  Chunk,   ///< The same, with a list for each argument. The result is a list.
  Value,   ///< A result.
  Raised,  ///< What failures.py makes of an exception.
  Broken   ///< The same, for the initializer's.
};

struct MessageHead {
  MessageKind kind = MessageKind::Value;
  bool is_pickled = false;
  bool may_be_changed = false;  ///< Its sender will not read it again.
  std::uint32_t buffers = 0;
  std::uint64_t serial = 0;       ///< Random for a large message, which it tells from all others.
  std::uint64_t function_id = 0;  ///< The same pickle of a function always has the same.
  std::uint64_t function_size = 0;
  std::uint64_t value_size = 0;
};

static_assert(sizeof(MessageHead) > 32, "a Ref's value is never tiny, and so has a block");

/// From this size on, a message's buffers are used where they lie.
inline constexpr std::size_t large_message = std::size_t{64} << 10;

/// A message that is yet to be written. It refers to the memory of the value's arrays.
class OutgoingMessage {
 public:
  /// `dumps` returns a pickle and its buffers. Throws nb::python_error.
  OutgoingMessage(MessageHead head, base::Bytes function, nb::handle value, nb::handle dumps);

  [[nodiscard]] std::size_t size() const { return size_; }
  void write(std::byte* to) const;

 private:
  MessageHead head_;
  base::Bytes function_;
  nb::bytes value_;
  std::optional<std::deque<BufferView>> buffers_;
  std::size_t size_ = 0;
};

class IncomingMessage {
 public:
  /// Throws std::invalid_argument if the bytes are no whole message.
  explicit IncomingMessage(base::Bytes bytes);

  [[nodiscard]] const MessageHead& head() const { return head_; }
  [[nodiscard]] base::Bytes bytes() const { return bytes_; }
  [[nodiscard]] nb::bytes function() const;

  /// Whether to give `value` the means to use the buffers in place.
  [[nodiscard]] bool has_large_buffers() const {
    return head_.buffers != 0 && bytes_.size() >= large_message;
  }

  /// Where the buffers are used. With no owner, they are copied.
  struct Place {
    const std::byte* start = nullptr;  ///< Of the message, or of another mapping of it.
    Owner owner;
  };

  /// `loads` takes a pickle and its buffers. Throws nb::python_error.
  [[nodiscard]] nb::object value(nb::handle loads, Place place, bool writable = true) const;

 private:
  [[nodiscard]] std::size_t buffer_size(std::size_t index) const;

  base::Bytes bytes_;
  MessageHead head_;
  std::size_t value_offset_ = 0;
};

}  // namespace rfaas::python
