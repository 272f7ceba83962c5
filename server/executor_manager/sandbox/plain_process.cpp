#include "server/executor_manager/sandbox/environment.hpp"

namespace rfaas::node {

namespace {

class ProcessSandbox final : public Sandbox {
 public:
  explicit ProcessSandbox(SandboxOptions options) : options_(std::move(options)) {}

  [[nodiscard]] bool isolates() const override { return false; }

  [[nodiscard]] Launch plan(const Folders& folders) const override {
    return {.command = {options_.executor},
            .environment = clean_environment(options_, folders),
            .folders = folders,
            .parent_cgroup = options_.cgroup};
  }

  void describe(const Folders& folders, wire::Load& load) const override {
    load.folder = folders.application;
  }

 private:
  SandboxOptions options_;
};

}  // namespace

std::unique_ptr<Sandbox> make_process_sandbox(SandboxOptions options) {
  return std::make_unique<ProcessSandbox>(std::move(options));
}

}  // namespace rfaas::node
