#pragma once

#include <cstdint>
#include <string>

#include "rdmalib/api.hpp"

namespace rdmalib {

/// What a transport may do to registered memory. The owner's own loads and stores always work.
/// RemoteWrite and RemoteAtomic imply LocalWrite.
enum class Access : std::uint8_t {
  LocalRead = 1,     ///< This process may send from it.
  LocalWrite = 2,    ///< This process may receive into it.
  RemoteRead = 4,    ///< A peer may read it.
  RemoteWrite = 8,   ///< A peer may write it.
  RemoteAtomic = 16  ///< A peer may fetch-add and compare-swap its 8-byte words.
};

constexpr Access operator|(Access left, Access right) {
  return static_cast<Access>(static_cast<unsigned>(left) | static_cast<unsigned>(right));
}

constexpr Access& operator|=(Access& left, Access right) { return left = left | right; }

/// Whether `granted` has every flag of `wanted`.
constexpr bool allows(Access granted, Access wanted) { return (granted | wanted) == granted; }

/// Such as "LocalRead | RemoteRead".
RFAAS_API std::string to_string(Access access);

/// What the input and the output of a call need in order to travel with no copy.
inline constexpr Access default_access =
    Access::LocalRead | Access::LocalWrite | Access::RemoteRead | Access::RemoteWrite;

}  // namespace rdmalib
