#pragma once

#include "executor/environment.hpp"

namespace rfaas::executor {

/// The file that serves as a dependency.
struct ChosenCopy {
  std::string name{};
  std::string path{};
  bool is_out_of_reach = false;  ///< No search for the name would lead the loader to it.
  static auto fields(auto& self, auto&& visit) {
    return visit(self.name, self.path, self.is_out_of_reach);
  }
};

/// How the loader comes to use the right build of each of a library's dependencies.
struct LoadPlan {
  std::optional<wire::Obstacle> obstacle{};  ///< If there is one, the rest is void.

  /// The loader's own variables, which it reads only as a process starts.
  Variables loader_variables{};

  /// Those that are yet to be loaded, in the loader's order.
  std::vector<ChosenCopy> dependencies{};
};

/// Compares the client's dependencies with what this machine's loader finds. Throws Error.
LoadPlan plan_load(const wire::Load& order, base::Bytes library);

}  // namespace rfaas::executor
