#pragma once

#include <optional>

#include "common/program/main.hpp"
#include "server/executor_manager/node.hpp"

namespace rfaas::node {

/// The settings file, with the command line laid over it and defaults filled in.
struct Options {
  NodeOptions node;
  SandboxOptions sandbox;
  settings::Address listen;
  std::optional<settings::Address> resource_manager;
  std::filesystem::path key_file;
  std::chrono::milliseconds drain_grace{};
  std::optional<int> client_socket;
  bool verbose = false;
};

/// Throws program::UsageError or Error.
Options read_options(program::Words words);

}  // namespace rfaas::node
