#pragma once

#include <filesystem>
#include <memory>
#include <string>
#include <vector>

#include "common/settings/executor_manager.hpp"
#include "common/wire/executor_messages.hpp"
#include "server/executor_manager/keeper/launch.hpp"

namespace rfaas::node {

/// An isolated executor dials the socket of this name in its scratch folder.
inline constexpr const char* manager_socket_name = ".manager";

struct SandboxOptions {
  std::string kind = "process";  ///< One of settings::sandbox_names.
  std::filesystem::path executor{};
  std::vector<std::string> passed_variables{};    ///< Besides the usual few.
  std::vector<std::filesystem::path> exposed{};   ///< What an isolated executor may read.
  std::vector<std::filesystem::path> writable{};  ///< What it may also write.
  std::filesystem::path key_file{};               ///< What it must not see.
  std::string container_image{};
  std::string container_engine{};  ///< Empty for whichever is installed.
  std::vector<std::string> container_options{};
  rdmalib::Settings transport_settings{};
  std::filesystem::path cgroup{};  ///< A delegated one in which to make executors' own, if any.
};

/// How executors are started.
class Sandbox {
 public:
  Sandbox() = default;
  Sandbox(const Sandbox&) = delete;
  Sandbox& operator=(const Sandbox&) = delete;
  virtual ~Sandbox() = default;

  /// Whether it keeps functions from the key, the operator's files and other leases. If so,
  /// another program starts the executor, which dials the manager.
  [[nodiscard]] virtual bool isolates() const = 0;

  [[nodiscard]] virtual Launch plan(const Folders& folders) const = 0;

  /// Tells an executor where it finds its application, and which folders it may work in.
  virtual void describe(const Folders& folders, wire::Load& load) const = 0;
};

/// Throws Error if a program that it needs is missing, or if it would expose the key.
std::unique_ptr<Sandbox> make_sandbox(SandboxOptions options);

// What make_sandbox chooses from.
#define RFAAS_DECLARE_SANDBOX(name) \
  std::unique_ptr<Sandbox> make_##name##_sandbox(SandboxOptions options);
RFAAS_FOR_EACH_SANDBOX(RFAAS_DECLARE_SANDBOX)
#undef RFAAS_DECLARE_SANDBOX

}  // namespace rfaas::node
