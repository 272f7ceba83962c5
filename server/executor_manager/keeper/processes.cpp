#include "server/executor_manager/keeper/processes.hpp"

#include <fmt/core.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <ctime>
#include <map>
#include <sstream>

#include "base/os/kernel.hpp"
#include "base/os/kernel_files.hpp"

namespace rfaas::node {
namespace {

namespace fs = std::filesystem;

std::vector<char*> pointers_to(const std::vector<std::string>& words) {
  std::vector<char*> pointers;
  pointers.reserve(words.size() + 1);
  for (const std::string& word : words) pointers.push_back(const_cast<char*>(word.c_str()));
  pointers.push_back(nullptr);
  return pointers;
}

struct Exec {
  std::vector<char*> arguments;
  std::vector<char*> environment;
  const char* folder;
  int cgroup;
  int id_socket;
  bool may_gain_privileges;
  pid_t parent = ::getpid();
  volatile int failure = 0;
};

/// Runs on the parent's memory, so it makes system calls and nothing else.
[[noreturn, gnu::noinline]] void become(Exec& exec) {
  sigset_t none;
  ::sigemptyset(&none);
  if (exec.id_socket >= 0) {
    const pid_t self = ::getpid();
    ::send(exec.id_socket, &self, sizeof self, MSG_NOSIGNAL);
  }
  // A set-user-ID descendant could not be killed.
  if (!exec.may_gain_privileges) ::prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
  if (::prctl(PR_SET_PDEATHSIG, SIGKILL) == 0 && ::getppid() == exec.parent &&
      ::setpgid(0, 0) == 0 && (exec.cgroup < 0 || ::write(exec.cgroup, "0", 1) == 1) &&
      ::chdir(exec.folder) == 0 && ::sigprocmask(SIG_SETMASK, &none, nullptr) == 0) {
    ::execve(exec.arguments[0], exec.arguments.data(), exec.environment.data());
  }
  exec.failure = errno;
  ::_exit(127);
}

[[gnu::noinline]] pid_t start(Exec& exec) {
  // NOLINTNEXTLINE(bugprone-unsafe-functions): posix_spawn cannot set a death signal.
  const pid_t child = ::vfork();
  if (child == 0) become(exec);
  return child;
}

/// The entries of a folder whose names are numbers.
std::vector<int> numbered_entries(const fs::path& folder) {
  std::vector<int> numbers;
  std::error_code error;
  for (fs::directory_iterator entry(folder, error), end; !error && entry != end;
       entry.increment(error)) {
    if (const auto number = base::leading_number(entry->path().filename().native())) {
      numbers.push_back(static_cast<int>(*number));
    }
  }
  return numbers;
}

/// A field of /proc/PID/stat, numbered as in proc(5).
std::optional<std::uint64_t> stat_field(pid_t process, int number) {
  const std::string stat = base::read_text(fmt::format("/proc/{}/stat", process));
  std::size_t at = stat.rfind(')');
  for (int field = 2; field < number && at != std::string::npos; ++field) {
    at = stat.find(' ', at + 1);
  }
  if (at == std::string::npos) return std::nullopt;
  return base::leading_number(std::string_view(stat).substr(at));
}

/// Who is whose child. Where the kernel lists no children, it takes a look at every process.
class ProcessTree {
 public:
  ProcessTree() {
    if (kernel_lists_children_) return;
    constexpr int parent_field = 4;
    for (const pid_t process : numbered_entries("/proc")) {
      children_[static_cast<pid_t>(stat_field(process, parent_field).value_or(0))].push_back(
          process);
    }
  }

  std::vector<pid_t> children_of(pid_t parent) {
    if (!kernel_lists_children_) return std::move(children_[parent]);
    std::vector<pid_t> children;
    for (const pid_t thread : numbered_entries(fmt::format("/proc/{}/task", parent))) {
      std::istringstream list(
          base::read_text(fmt::format("/proc/{}/task/{}/children", parent, thread)));
      for (pid_t child = 0; list >> child;) children.push_back(child);
    }
    return children;
  }

 private:
  bool kernel_lists_children_ = ::access("/proc/thread-self/children", R_OK) == 0;
  std::map<pid_t, std::vector<pid_t>> children_;
};

}  // namespace

pid_t spawn(const std::vector<std::string>& command, const Launch& launch, int cgroup,
            int id_socket) {
  Exec exec{pointers_to(command),
            pointers_to(launch.environment),
            launch.folders.scratch.c_str(),
            cgroup,
            id_socket,
            launch.wrapped};
  const pid_t child = start(exec);
  if (exec.failure != 0) errno = exec.failure;
  if (child < 0 || exec.failure != 0) base::throw_errno("run " + command.front());
  return child;
}

bool is_exiting(pid_t process) {
  constexpr int flags_field = 9;
  constexpr std::uint64_t exiting = 0x4;  // The kernel's PF_EXITING.
  return (stat_field(process, flags_field).value_or(exiting) & exiting) != 0;
}

std::chrono::nanoseconds cpu_time_of(pid_t process) {
  clockid_t clock{};
  timespec time{};
  if (::clock_getcpuclockid(process, &clock) != 0 || ::clock_gettime(clock, &time) != 0) return {};
  return std::chrono::seconds(time.tv_sec) + std::chrono::nanoseconds(time.tv_nsec);
}

std::uint64_t peak_memory_of(pid_t process) {
  return base::number_after(base::read_text(fmt::format("/proc/{}/status", process)), "VmHWM:")
         << 10;
}

std::uint64_t memory_of(pid_t process) {
  return base::number_after(base::read_text(fmt::format("/proc/{}/status", process)), "VmRSS:")
         << 10;
}

// A tracer outside this process's namespace has no id here, and shows only in the state.
bool is_traced(pid_t process) {
  const std::string status = base::read_text(fmt::format("/proc/{}/status", process));
  return base::number_after(status, "TracerPid:") != 0 ||
         base::line_after(status, "State:").starts_with("\tt");
}

std::vector<pid_t> children_of(pid_t parent) { return ProcessTree().children_of(parent); }

std::vector<pid_t> process_tree(pid_t root) {
  ProcessTree processes;
  std::vector<pid_t> tree{root};
  for (std::size_t next = 0; next < tree.size(); ++next) {
    const std::vector<pid_t> children = processes.children_of(tree[next]);
    tree.insert(tree.end(), children.begin(), children.end());
  }
  return tree;
}

void close_descriptors_from(int first) {
  if (::syscall(SYS_close_range, first, ~0U, 0) == 0) return;
  for (const int descriptor : numbered_entries("/proc/self/fd")) {
    if (descriptor >= first) ::close(descriptor);
  }
}

}  // namespace rfaas::node
