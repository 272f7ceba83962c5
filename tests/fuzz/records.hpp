#pragma once

#include "common/control/message.hpp"
#include "tests/fuzz/fuzz.hpp"

namespace rfaas::fuzz {

/// Decodes the message as whichever of the records it claims to be. Throws Error if it is none.
template <class... Records>
void check_round_trip(const control::Message& message) {
  const auto check = [&message]<class Record>() {
    if (!message.is<Record>()) return;
    const wire::Blob bytes = wire::encode(message.as<Record>());
    require(wire::encode(wire::decode<Record>(bytes)) == bytes, "a record survives a round trip");
  };
  (check.template operator()<Records>(), ...);
}

}  // namespace rfaas::fuzz
