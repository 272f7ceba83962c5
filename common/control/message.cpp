#include "common/control/message.hpp"

#include <fmt/core.h>

namespace rfaas::control {

Error Message::as_error() const {
  if (is<wire::Failure>()) {
    const auto failure = as<wire::Failure>();
    return {failure.code, failure.message};
  }
  return {ErrorCode::ProtocolError,
          fmt::format("a request got an answer of the wrong type, {}", static_cast<int>(type))};
}

void Message::refuse() const {
  if (request == 0) return;
  throw Error(ErrorCode::ProtocolError,
              fmt::format("the other end knows no request of type {} (check that the address is "
                          "that of the right kind of manager, and of the same release)",
                          static_cast<int>(type)));
}

}  // namespace rfaas::control
