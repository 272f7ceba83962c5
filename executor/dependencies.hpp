#pragma once

#include "executor/surroundings.hpp"

namespace rfaas::executor {

/// How the loader comes to use the right build of each of a library's dependencies.
struct LoadPlan {
  std::optional<wire::Obstacle> obstacle{};  ///< If there is one, the rest is void.

  /// The loader's own variables, which it reads only as a process starts.
  Variables loader_variables{};

  /// The places of those that no search would lead it to, which are loaded ahead of the library.
  std::vector<std::uint32_t> loaded_ahead{};
};

/// Compares the client's dependencies with what this machine's loader finds. Throws Error.
LoadPlan plan_load(const wire::Load& order, rdmalib::Bytes library);

}  // namespace rfaas::executor
