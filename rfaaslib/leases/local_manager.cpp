#include "rfaaslib/leases/local_manager.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <spawn.h>
#include <unistd.h>

#include <csignal>
#include <cstdlib>
#include <filesystem>
#include <vector>

#include "base/os/installation.hpp"
#include "base/text.hpp"
#include "rdmalib/transport/settings.hpp"

namespace rfaas::detail {
namespace {

using namespace std::chrono_literals;
namespace fs = std::filesystem;

constexpr int child_socket = 3;

/// PATH is not searched: the manager must come from the same release as this library.
std::string find_manager() {
  const char* const named = ::secure_getenv("RFAAS_PROGRAM_DIR");
  const fs::path folder =
      named != nullptr && *named != 0 ? fs::path(named) : base::installation_root() / "bin";
  const fs::path program = folder / "executor_manager";
  if (::access(program.c_str(), X_OK) == 0 && fs::is_regular_file(program)) return program;
  throw Error(
      ErrorCode::SystemError,
      fmt::format("cannot find executor_manager in {}: name its folder in RFAAS_PROGRAM_DIR",
                  folder.string()));
}

/// The child gets the socket and the user's stderr, and closes the user's other descriptors as it
/// starts. It has none of the user's signal settings. In a process group of its own it hears
/// nothing from the terminal. A session of its own would be a scheduling group too, and the kernel
/// passes over yields from one to another.
class SpawnSettings {
 public:
  explicit SpawnSettings(int socket) {
    ::posix_spawn_file_actions_init(&actions);
    ::posix_spawn_file_actions_adddup2(&actions, socket, child_socket);
    ::posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
    ::posix_spawn_file_actions_addopen(&actions, STDOUT_FILENO, "/dev/null", O_WRONLY, 0);
    ::posix_spawnattr_init(&attributes);
    sigset_t signals;
    ::sigemptyset(&signals);
    ::posix_spawnattr_setsigmask(&attributes, &signals);
    ::sigfillset(&signals);
    ::posix_spawnattr_setsigdefault(&attributes, &signals);
    ::posix_spawnattr_setflags(
        &attributes, POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF | POSIX_SPAWN_SETPGROUP);
  }
  SpawnSettings(const SpawnSettings&) = delete;
  SpawnSettings& operator=(const SpawnSettings&) = delete;
  ~SpawnSettings() {
    ::posix_spawn_file_actions_destroy(&actions);
    ::posix_spawnattr_destroy(&attributes);
  }

  posix_spawn_file_actions_t actions{};
  posix_spawnattr_t attributes{};
};

}  // namespace

LocalManager::LocalManager(const base::Descriptor& socket, const ClientOptions& options) {
  std::vector<std::string> words{find_manager(), "--client-socket", std::to_string(child_socket)};
  if (options.local_cores != 0)
    words.insert(words.end(), {"--cores", std::to_string(options.local_cores)});
  if (options.local_memory_mib != 0) {
    words.insert(words.end(), {"--memory", std::to_string(options.local_memory_mib)});
  }
  for (const auto& [key, value] : options.transport_settings) {
    words.push_back(fmt::format("--{}={}", rdmalib::Setting{key, {}, {}}.flag(), value));
  }
  std::vector<char*> arguments;
  arguments.reserve(words.size() + 1);
  for (std::string& word : words) arguments.push_back(word.data());
  arguments.push_back(nullptr);

  // Before 2.29, glibc leaves a descriptor that is copied onto itself to be closed on exec.
  const base::Descriptor copy =
      base::own(::fcntl(socket.get(), F_DUPFD_CLOEXEC, child_socket + 1), "copy a socket");
  const SpawnSettings settings(copy.get());
  pid_t child = 0;
  if (const int code = ::posix_spawn(&child, arguments[0], &settings.actions, &settings.attributes,
                                     arguments.data(), environ)) {
    throw Error(ErrorCode::SystemError,
                fmt::format("cannot start {}: {}", words[0], base::errno_text(code)));
  }
  process_ = base::ProcessHandle(child);
}

LocalManager::~LocalManager() {
  try {
    if (!process_.wait(base::after(2s)) && process_.kill()) {
      static_cast<void>(process_.wait(base::after(2s)));
    }
  } catch (const std::exception&) {
    // It ends by itself, and is reaped when this process does.
  }
  process_.reap();
}

}  // namespace rfaas::detail
