#include "server/executor_manager/sandbox/isolation.hpp"

namespace rfaas::node {

namespace {

namespace fs = std::filesystem;

class BubblewrapSandbox final : public IsolatingSandbox {
 public:
  explicit BubblewrapSandbox(SandboxOptions options)
      : IsolatingSandbox(std::move(options)), program_(require_program({"bwrap"}, "bubblewrap")) {
    check_exposure(options_, system_);
  }

  [[nodiscard]] Launch plan(const Folders& folders) const override {
    // The network is shared: workers listen on it, and shm finds them by an abstract socket.
    Words command{program_,        "--unshare-all", "--share-net", "--die-with-parent",
                  "--new-session", "--cap-drop",    "ALL"};
    for (const fs::path& path : system_) append(command, {"--ro-bind-try", path, path});
    append(command, {"--proc", "/proc", "--dev", "/dev"});
    for (const fs::path& path : card_devices()) append(command, {"--dev-bind-try", path, path});
    append(command, {"--bind", folders.scratch, "/tmp", "--chdir", "/tmp"});
    append(command, {"--ro-bind", folders.application, application_inside});
    for (const fs::path& path : options_.exposed) append(command, {"--ro-bind", path, path});
    for (const fs::path& path : options_.writable) append(command, {"--bind", path, path});
    for (const auto& [file, inside] : program_files(options_))
      append(command, {"--ro-bind", file, inside});
    append(command, {"--remount-ro", "/"});
    append(command, {executor_inside, fs::path("/tmp") / manager_socket_name});
    return {.command = std::move(command),
            .environment = clean_environment(options_, {"/tmp", application_inside}),
            .folders = folders,
            .mount_points = mount_points(folders),
            .parent_cgroup = options_.cgroup};
  }

 private:
  fs::path program_;
  std::vector<fs::path> system_{"/usr",
                                "/bin",
                                "/sbin",
                                "/lib",
                                "/lib64",
                                "/sys",
                                "/etc/hosts",
                                "/etc/alternatives",
                                "/etc/group",
                                "/etc/ld.so.cache",
                                "/etc/passwd",
                                "/etc/libibverbs.d",
                                "/etc/localtime",
                                "/etc/nsswitch.conf",
                                "/etc/resolv.conf"};
};

}  // namespace

std::unique_ptr<Sandbox> make_bubblewrap_sandbox(SandboxOptions options) {
  return std::make_unique<BubblewrapSandbox>(std::move(options));
}

}  // namespace rfaas::node
