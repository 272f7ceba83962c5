#include "rdmalib/os/process.hpp"

#include <poll.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <csignal>
#include <thread>

#include "rdmalib/os/kernel.hpp"

namespace rdmalib {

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

// Between the look and the signal, the kernel would have to hand out every other number.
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

unsigned current_numa_node() {
  unsigned node = 0;
  ::syscall(SYS_getcpu, nullptr, &node, nullptr);
  return node;
}

}  // namespace rdmalib
