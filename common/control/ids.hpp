#pragma once

#include <string>
#include <string_view>

#include "common/wire/records.hpp"

namespace rfaas::control {

wire::Id random_id();

/// Two lower-case digits for each byte, as of an id or a digest.
std::string to_hex(base::Bytes bytes);

/// The reverse. False unless `text` is hexadecimal and fills `into` exactly.
[[nodiscard]] bool from_hex(std::string_view text, base::MutableBytes into);

}  // namespace rfaas::control
