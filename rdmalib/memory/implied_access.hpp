#pragma once

#include "rdmalib/access.hpp"

namespace rdmalib {

/// `access` and the flags that it implies.
constexpr Access with_implied(Access access) {
  const bool written = allows(access, Access::RemoteWrite) || allows(access, Access::RemoteAtomic);
  return written ? access | Access::LocalWrite : access;
}

}  // namespace rdmalib
