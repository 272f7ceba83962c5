#include "server/executor_manager/sandbox/sandbox.hpp"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <array>

#include "rfaas/error.hpp"

namespace rfaas::node {

std::unique_ptr<Sandbox> make_sandbox(SandboxOptions options) {
  if (::access(options.executor.c_str(), X_OK) != 0) {
    throw Error(ErrorCode::SystemError,
                fmt::format("the executor program is not at {} (build or install rFaaS whole)",
                            options.executor.string()));
  }
#define RFAAS_SANDBOX_FACTORY(name) make_##name##_sandbox,
  constexpr std::array factories{RFAAS_FOR_EACH_SANDBOX(RFAAS_SANDBOX_FACTORY)};
#undef RFAAS_SANDBOX_FACTORY
  const auto& names = settings::sandbox_names;
  const auto index = std::ranges::find(names, options.kind) - names.begin();
  return factories.at(static_cast<std::size_t>(index))(std::move(options));
}

}  // namespace rfaas::node
