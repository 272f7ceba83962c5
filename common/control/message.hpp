#pragma once

#include <cstdint>

#include "common/wire/records.hpp"

namespace rfaas::control {

/// A message that has arrived.
struct Message {
  wire::MessageType type{};
  std::uint64_t request = 0;  ///< What to pass to `reply`, or 0 if no answer is wanted.
  wire::Blob body;

  template <class Record>
  [[nodiscard]] bool is() const {
    return type == Record::type;
  }
  template <class Record>
  [[nodiscard]] Record as() const {
    return wire::decode<Record>(body);
  }

  /// What an answer of the wrong type means: the Failure that it holds, or a ProtocolError.
  [[nodiscard]] Error as_error() const;

  /// For a type that the handler does not know: throws Error for a request, and ignores a notice.
  void refuse() const;
};

}  // namespace rfaas::control
