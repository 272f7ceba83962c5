#include "base/os/process.hpp"

#include <poll.h>
#include <pthread.h>
#include <pwd.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <climits>
#include <csignal>
#include <thread>

#include "base/os/kernel.hpp"

namespace base {

ProcessHandle::ProcessHandle(pid_t process)
    : id_(process), pidfd_(static_cast<int>(::syscall(SYS_pidfd_open, process, 0))) {
  if (pidfd_ || errno == ESRCH) return;
  folder_ = Descriptor(
      ::open(("/proc/" + std::to_string(process)).c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
}

/// Empty once it has been reaped, whoever has its number by then.
std::string ProcessHandle::status() const {
  const Descriptor file(::openat(folder_.get(), "status", O_RDONLY | O_CLOEXEC));
  if (!file && errno != ESRCH && errno != ENOENT) return "unknown";
  std::string text;
  std::array<char, 4096> bytes{};
  for (ssize_t size = 0; (size = ::read(file.get(), bytes.data(), bytes.size())) > 0;) {
    text.append(bytes.data(), static_cast<std::size_t>(size));
  }
  return text;
}

// The id could be reused between the check and the signal only if the kernel went through all other
// ids meanwhile.
bool ProcessHandle::kill() const {
  if (pidfd_) return ::syscall(SYS_pidfd_send_signal, pidfd_.get(), SIGKILL, nullptr, 0) == 0;
  return folder_ && !status().empty() && ::kill(id_, SIGKILL) == 0;
}

bool ProcessHandle::wait(Deadline deadline) const {
  if (pidfd_) return wait_for(pidfd_.get(), POLLIN, deadline);
  for (; folder_; std::this_thread::sleep_for(std::chrono::microseconds(500))) {
    // Its first thread is a zombie from its own end on, while the others may still run.
    const std::string text = status();
    if (text.empty() || (text.find("\nState:\tZ") != std::string::npos &&
                         text.find("\nThreads:\t1\n") != std::string::npos)) {
      break;
    }
    if (Clock::now() >= deadline) return false;
  }
  return true;
}

// Waiting by a pidfd came later than pidfds did. Either handle tells that the number still holds.
void ProcessHandle::reap() const {
  const bool unreaped = pidfd_ ? ::syscall(SYS_pidfd_send_signal, pidfd_.get(), 0, nullptr, 0) == 0
                               : folder_ && !status().empty();
  if (unreaped) ::waitpid(id_, nullptr, WNOHANG);
}

void fit_thread_stacks() {
  constexpr std::size_t modest = std::size_t{64} << 20;
  pthread_attr_t attributes;
  if (::pthread_getattr_default_np(&attributes) != 0) return;
  std::size_t size = 0;
  ::pthread_attr_getstacksize(&attributes, &size);
  for (; size > modest; size = std::max(size / 16, modest)) {
    void* trial = ::mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (trial == MAP_FAILED) continue;
    ::munmap(trial, size);
    break;
  }
  ::pthread_attr_setstacksize(&attributes, size);
  ::pthread_setattr_default_np(&attributes);
  ::pthread_attr_destroy(&attributes);
}

std::string user_name() {
  passwd entry{};
  passwd* found = nullptr;
  std::array<char, 4096> strings{};
  ::getpwuid_r(::geteuid(), &entry, strings.data(), strings.size(), &found);
  return found != nullptr ? found->pw_name : std::to_string(::geteuid());
}

std::string host_name() {
  std::array<char, HOST_NAME_MAX + 1> name{};
  if (::gethostname(name.data(), name.size() - 1) != 0) throw_errno("get the host's name");
  return name.data();
}

unsigned current_numa_node() {
  unsigned node = 0;
  ::syscall(SYS_getcpu, nullptr, &node, nullptr);
  return node;
}

}  // namespace base
