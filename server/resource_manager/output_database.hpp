#pragma once

#include <filesystem>

#include "server/resource_manager/node_registry.hpp"

namespace rfaas::cluster {

/// Keeps an executors database in step with the registry. With no file it does nothing.
class OutputDatabase {
 public:
  OutputDatabase(control::EventLoop& loop, const NodeRegistry& registry, std::filesystem::path file)
      : registry_(registry), file_(std::move(file)), timer_(loop) {}

  /// Throws std::system_error.
  void write();

  /// Changes in quick succession share one write. A failure is logged, and tried again.
  void write_soon();

  /// For a change that an operator waits for: at once, unless the file is so large that a script
  /// which adds node after node would spend its time on it.
  void write_promptly();

 private:
  void try_to_write();

  const NodeRegistry& registry_;
  std::filesystem::path file_;
  control::Timer timer_;
  bool due_ = false;
  bool failing_ = false;
};

}  // namespace rfaas::cluster
