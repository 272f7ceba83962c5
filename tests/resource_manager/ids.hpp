#pragma once

#include "common/wire/records.hpp"

namespace rfaas::test {

inline wire::Id id(std::uint64_t number) {
  wire::Id made{};
  base::store(made.data(), number);
  return made;
}

inline wire::Digest digest(std::uint64_t number) {
  wire::Digest made{};
  base::store(made.data(), number);
  return made;
}

}  // namespace rfaas::test
