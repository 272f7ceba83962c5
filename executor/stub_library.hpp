#pragma once

#include <span>
#include <string>

namespace rfaas::executor {

/// The bytes of a shared library that has no code or symbols, only a name and dependencies.
std::string stub_library(const std::string& name, std::span<const std::string> needed);

}  // namespace rfaas::executor
