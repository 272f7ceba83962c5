#include <fmt/core.h>
#include <sys/resource.h>
#include <unistd.h>

#include "rfaas/error.hpp"
#include "server/executor_manager/sandbox/isolation.hpp"

namespace rfaas::node {

namespace {

namespace fs = std::filesystem;

class ContainerSandbox final : public IsolatingSandbox {
 public:
  explicit ContainerSandbox(SandboxOptions options)
      : IsolatingSandbox(std::move(options)),
        engine_(require_program(options_.container_engine.empty()
                                    ? Words{"podman", "docker"}
                                    : Words{options_.container_engine},
                                "container")) {
    if (options_.container_image.empty() || options_.container_image.starts_with('-')) {
      throw Error(ErrorCode::InvalidSettings,
                  "the container sandbox needs an image (name one with --container-image, or "
                  "executor.container_image in the settings)");
    }
  }

  [[nodiscard]] Launch plan(const Folders& folders) const override {
    const std::string name = folders.scratch.filename();
    Words command{engine_, "run", "--rm", "--pull=never", "--name=" + name, "--network=host"};
    append(command, {"--cap-drop=ALL", "--security-opt=no-new-privileges", "--log-driver=none"});
    // SELinux would deny it the volumes, the cards and the manager's socket. Relabelling is no
    // cure: it would change installed files and the user's own, and does not cover the socket.
    command.emplace_back("--security-opt=label=disable");
    append(command, {"--workdir=/tmp", "--env=HOME=/tmp", "--env=TMPDIR=/tmp"});
    for (const std::string& variable : allowed_variables(options_.passed_variables)) {
      command.push_back("--env=" + variable.substr(0, variable.find('=')));
    }
    for (const std::string& variable : own_variables(options_, application_inside)) {
      command.push_back("--env=" + variable);
    }
    // Rootless Podman maps the container's root to this user by itself.
    if (engine_.filename() != "podman") {
      command.push_back(fmt::format("--user={}:{}", ::getuid(), ::getgid()));
    }
    append(command, rdma_options());
    command.push_back(fmt::format("--volume={}:/tmp", folders.scratch.string()));
    command.push_back(
        fmt::format("--volume={}:{}:ro", folders.application.string(), application_inside));
    for (const fs::path& path : options_.writable) {
      command.push_back(fmt::format("--volume={0}:{0}", path.string()));
    }
    for (const fs::path& path : options_.exposed) {
      command.push_back(fmt::format("--volume={0}:{0}:ro", path.string()));
    }
    for (const auto& [file, inside] : program_files(options_)) {
      command.push_back(fmt::format("--volume={}:{}:ro", file.string(), inside.string()));
    }
    append(command, options_.container_options);
    append(command, {fmt::format("--entrypoint={}", executor_inside), options_.container_image,
                     fs::path("/tmp") / manager_socket_name});

    Launch launch{
        .command = std::move(command), .folders = folders, .mount_points = mount_points(folders)};
    for (char** variable = environ; *variable != nullptr; ++variable) {
      launch.environment.emplace_back(*variable);
    }
    launch.clean_up = {engine_, "rm", "--force", name};
    return launch;
  }

 private:
  static Words rdma_options() {
    const std::vector<fs::path> devices = card_devices();
    rlimit locked{};
    if (devices.empty() || ::getrlimit(RLIMIT_MEMLOCK, &locked) != 0) return {};
    Words options;
    for (const fs::path& device : devices) options.push_back("--device=" + device.string());
    options.push_back(
        fmt::format("--ulimit=memlock={0}:{0}", static_cast<std::int64_t>(locked.rlim_cur)));
    return options;
  }

  fs::path engine_;
};

}  // namespace

std::unique_ptr<Sandbox> make_container_sandbox(SandboxOptions options) {
  return std::make_unique<ContainerSandbox>(std::move(options));
}

}  // namespace rfaas::node
