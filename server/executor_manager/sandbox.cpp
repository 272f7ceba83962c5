#include "server/executor_manager/sandbox.hpp"

#include <fmt/core.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <sstream>

#include "base/os/kernel_files.hpp"
#include "rdmalib/transport/backend.hpp"
#include "rfaas/error.hpp"
#include "server/executor_manager/files/folders.hpp"

namespace rfaas::node {
namespace {

namespace fs = std::filesystem;
using Words = std::vector<std::string>;

// Laid out as an install is, so that the executor finds the transports' modules.
constexpr const char* executor_inside = "/rfaas/libexec/rfaas/executor";
constexpr const char* application_inside = "/rfaas/application";

void append(Words& words, const Words& more) {
  words.insert(words.end(), more.begin(), more.end());
}

/// NAME=VALUE for those of the usual and the `extra` variables that are set.
Words allowed_variables(const Words& extra) {
  Words names{"LD_LIBRARY_PATH", "LANG",         "LC_ALL",       "TZ",
              "ASAN_OPTIONS",    "LSAN_OPTIONS", "TSAN_OPTIONS", "UBSAN_OPTIONS"};
  append(names, extra);
  for (char** variable = environ; *variable != nullptr; ++variable) {
    const std::string_view text = *variable;
    for (const rdmalib::Backend& backend : rdmalib::backends()) {
      if (std::ranges::any_of(backend.variables,
                              [&](auto start) { return text.starts_with(start); })) {
        names.emplace_back(text.substr(0, text.find('=')));
      }
    }
  }
  std::ranges::sort(names);
  names.erase(std::ranges::unique(names).begin(), names.end());
  Words variables;
  for (const std::string& name : names) {
    if (const char* value = std::getenv(name.c_str())) variables.push_back(name + "=" + value);
  }
  return variables;
}

/// The variables that rFaaS itself sets. They are what most leases need, so a spare will do for
/// them.
Words own_variables(const SandboxOptions& options, const fs::path& application) {
  Words variables{
      fmt::format("{}={}", wire::files_variable, (application / wire::data_folder).string())};
  const auto is_passed = [&](const char* name) {
    return std::ranges::count(options.passed_variables, name) > 0 && std::getenv(name) != nullptr;
  };
  for (const char* name : wire::thread_variables) {
    if (!is_passed(name) && !is_passed(wire::thread_variables[0])) {
      variables.push_back(fmt::format("{}=1", name));
    }
  }
  for (const auto& [key, value] : options.transport_settings) {
    variables.push_back(fmt::format("{}{}={}", wire::settings_prefix,
                                    rdmalib::Setting{key, {}, {}}.variable(), value));
  }
  return variables;
}

/// The executor and those of its helpers that are there, each with its place in a sandbox.
std::map<fs::path, fs::path> program_files(const SandboxOptions& options) {
  std::map<fs::path, fs::path> files{{options.executor, executor_inside}};
  const auto add = [&](std::string_view name) {
    const fs::path file = options.executor.parent_path() / name;
    if (fs::is_regular_file(file)) files[file] = fs::path(executor_inside).parent_path() / name;
  };
  add("symbolizer");
  for (const rdmalib::Backend& backend : rdmalib::backends()) add(backend.module);
  return files;
}

std::vector<fs::path> card_devices() {
  std::vector<fs::path> devices;
  for (const fs::path& path : base::children("/dev")) {
    const std::string name = path.filename();
    const std::string stem = name.substr(0, name.find_last_not_of("0123456789") + 1);
    const auto uses_it = [&](const rdmalib::Backend& backend) {
      return std::ranges::count(backend.device_files, stem) > 0;
    };
    if (std::ranges::any_of(rdmalib::backends(), uses_it)) devices.push_back(path);
  }
  return devices;
}

Words clean_environment(const SandboxOptions& options, const Folders& inside) {
  Words extra = options.passed_variables;
  extra.emplace_back("PATH");
  Words variables = allowed_variables(extra);
  append(variables, own_variables(options, inside.application));
  append(variables, {"HOME=" + inside.scratch.string(), "TMPDIR=" + inside.scratch.string()});
  return variables;
}

/// Empty if it is not on the PATH.
fs::path find_program(const std::string& name) {
  if (name.find('/') != std::string::npos) {
    return ::access(name.c_str(), X_OK) == 0 ? fs::absolute(name) : fs::path();
  }
  const char* path = std::getenv("PATH");
  std::istringstream folders(path != nullptr ? path : "/usr/local/bin:/usr/bin:/bin");
  for (std::string folder; std::getline(folders, folder, ':');) {
    const fs::path program = fs::path(folder) / name;
    if (program.is_absolute() && ::access(program.c_str(), X_OK) == 0) return program;
  }
  return {};
}

fs::path require_program(const Words& names, std::string_view sandbox) {
  std::string tried;
  for (const std::string& name : names) {
    if (fs::path program = find_program(name); !program.empty()) return program;
    tried += (tried.empty() ? "" : " or ") + name;
  }
  throw Error(ErrorCode::InvalidSettings,
              fmt::format("the {} sandbox is not available: there is no {} on the PATH (install "
                          "it, or choose another --sandbox)",
                          sandbox, tried));
}

void refuse_to_expose(const fs::path& secret, const std::vector<fs::path>& exposed) {
  const fs::path real = fs::weakly_canonical(secret);
  for (const fs::path& path : exposed) {
    const fs::path relative = real.lexically_relative(fs::weakly_canonical(path));
    if (relative.empty() || *relative.begin() == "..") continue;
    throw Error(ErrorCode::InvalidSettings,
                fmt::format("the sandbox would see {}, which lies in {} (keep the two apart)",
                            secret.string(), path.string()));
  }
}

void check_exposure(const SandboxOptions& options, const std::vector<fs::path>& exposed) {
  if (!options.key_file.empty()) refuse_to_expose(options.key_file, exposed);
  refuse_to_expose(temporary_folder(), exposed);
}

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

class IsolatingSandbox : public Sandbox {
 public:
  explicit IsolatingSandbox(SandboxOptions options) : options_(std::move(options)) {
    check_exposure(options_, options_.exposed);
    check_exposure(options_, options_.writable);
  }

  [[nodiscard]] bool isolates() const final { return true; }

  void describe(const Folders& /*folders*/, wire::Load& load) const final {
    load.folder = application_inside;
    load.writable.emplace(options_.writable.begin(), options_.writable.end());
  }

 protected:
  /// The scratch folder is /tmp inside, so a file that is exposed from there leaves one in it.
  [[nodiscard]] std::vector<fs::path> mount_points(const Folders& folders) const {
    std::vector<fs::path> points;
    points.reserve(options_.exposed.size());
    for (const fs::path& path : options_.exposed) {
      points.push_back(folders.scratch / path.lexically_relative("/tmp"));
    }
    return points;
  }

  SandboxOptions options_;
};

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
            .parent_cgroup = options_.cgroup,
            .wrapped = true};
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

    Launch launch{.command = std::move(command),
                  .folders = folders,
                  .mount_points = mount_points(folders),
                  .wrapped = true};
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

std::unique_ptr<Sandbox> make_sandbox(SandboxOptions options) {
  if (::access(options.executor.c_str(), X_OK) != 0) {
    throw Error(ErrorCode::SystemError,
                fmt::format("the executor program is not at {} (build or install rFaaS whole)",
                            options.executor.string()));
  }
  switch (options.kind) {
    case settings::SandboxKind::Bubblewrap:
      return std::make_unique<BubblewrapSandbox>(std::move(options));
    case settings::SandboxKind::Container:
      return std::make_unique<ContainerSandbox>(std::move(options));
    case settings::SandboxKind::Process:
      break;
  }
  return std::make_unique<ProcessSandbox>(std::move(options));
}

}  // namespace rfaas::node
