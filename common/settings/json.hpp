#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace rfaas::settings {

inline constexpr std::size_t max_depth = 32;
inline constexpr std::size_t max_values = 1'000'000;

/// A value in a settings file.
struct JsonValue {
  enum class Kind : std::uint8_t { Null, Boolean, Number, Text, List, Object };

  Kind kind = Kind::Null;
  std::string key{};   ///< If it is a member of an object.
  std::string text{};  ///< Of a truth value or a number too.
  std::vector<JsonValue> children{};
};

/// Reads JSON as people save it: in any Unicode encoding, and with comments and trailing commas.
/// Throws Error with InvalidSettings, also for a key that an object has twice.
JsonValue parse_json(std::string_view bytes);

/// In quotes and escaped. Bytes that are not UTF-8 become U+FFFD.
std::string json_string(std::string_view text);

}  // namespace rfaas::settings
