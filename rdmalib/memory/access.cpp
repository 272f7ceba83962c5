#include "rdmalib/access.hpp"

#include <array>
#include <utility>

namespace rdmalib {

std::string to_string(Access access) {
  constexpr std::array<std::pair<Access, const char*>, 5> names{{
      {Access::LocalRead, "LocalRead"},
      {Access::LocalWrite, "LocalWrite"},
      {Access::RemoteRead, "RemoteRead"},
      {Access::RemoteWrite, "RemoteWrite"},
      {Access::RemoteAtomic, "RemoteAtomic"},
  }};
  std::string text;
  for (const auto& [flag, name] : names) {
    if (allows(access, flag)) text.append(text.empty() ? "" : " | ").append(name);
  }
  return text.empty() ? "nothing" : text;
}

}  // namespace rdmalib
