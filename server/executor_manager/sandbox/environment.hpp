#pragma once

#include "server/executor_manager/sandbox/sandbox.hpp"

namespace rfaas::node {

using Words = std::vector<std::string>;

inline void append(Words& words, const Words& more) {
  words.insert(words.end(), more.begin(), more.end());
}

/// NAME=VALUE for those of the usual and the `extra` variables that are set.
Words allowed_variables(const Words& extra);

/// The variables that rFaaS itself sets. They are what most leases need, so a spare will do for
/// them.
Words own_variables(const SandboxOptions& options, const std::filesystem::path& application);

/// All the variables of an executor that sees its folders at these paths.
Words clean_environment(const SandboxOptions& options, const Folders& inside);

}  // namespace rfaas::node
