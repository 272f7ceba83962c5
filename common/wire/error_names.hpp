#pragma once

#include <array>
#include <string_view>

#include "rfaas/error.hpp"

namespace rfaas::wire {

/// That of the code 1 comes first.
inline constexpr std::array error_names{
    "InvalidArgument",  "InvalidSettings", "LibraryNotFound", "LibraryNotLoadable",
    "FunctionNotFound", "OutputTooSmall",  "FunctionFailed",  "FunctionCrashed",
    "ExecutorLost",     "Timeout",         "Cancelled",       "LeaseEnded",
    "AccessDenied",     "NoCapacity",      "Unreachable",     "TransportUnavailable",
    "OutOfMemory",      "ProtocolError",   "SystemError",     "StateLost",
    "DataLost"};
static_assert(error_names.size() == static_cast<std::size_t>(ErrorCode::DataLost));

/// Empty for a number that is no code.
constexpr std::string_view error_name(ErrorCode code) {
  const std::size_t place = static_cast<std::size_t>(code) - 1;
  return place < error_names.size() ? error_names.at(place) : "";
}

}  // namespace rfaas::wire
