#pragma once

#include <algorithm>
#include <string_view>
#include <vector>

#include "base/bytes.hpp"
#include "rfaas/error.hpp"

namespace rfaas::fuzz {

using base::Bytes;

/// Something that reads bytes which we did not write.
struct Decoder {
  /// The decoders of one target are fuzzed together, starting from the files in corpus/TARGET.
  std::string_view target;
  std::string_view name;

  /// Whether the input made sense to it. Aborts if it breaks one of its rules.
  bool (*accepts)(Bytes input);
};

std::vector<Decoder> all_decoders();

std::vector<Decoder> control_decoders();
std::vector<Decoder> executor_decoders();
std::vector<Decoder> task_decoders();
std::vector<Decoder> text_decoders();
std::vector<Decoder> transport_decoders();
std::vector<Decoder> value_decoders();

/// Aborts unless the rule holds.
void require(bool holds, const char* rule);

/// Runs `decode`, which may fail with this code alone. False if it does.
template <class Decode>
bool passes(ErrorCode refusal, Decode decode) {
  try {
    decode();
    return true;
  } catch (const Error& error) {
    require(error.code() == refusal, "a refusal has the documented code");
    return false;
  }
}

/// Takes up to `most` bytes off the front.
inline Bytes take(Bytes& input, std::size_t most) {
  const Bytes front = input.first(std::min(most, input.size()));
  input = input.subspan(front.size());
  return front;
}

/// The same for a number, whose missing bytes are zero.
template <class Integer>
Integer take_number(Bytes& input) {
  const Bytes bytes = take(input, sizeof(Integer));
  Integer number = 0;
  std::ranges::copy(bytes, reinterpret_cast<std::byte*>(&number));
  return number;
}

inline std::string_view as_text(Bytes bytes) {
  return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
}

}  // namespace rfaas::fuzz
