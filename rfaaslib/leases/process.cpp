#include "rfaaslib/leases/process.hpp"

#include <poll.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>

namespace rfaas::detail {

ProcessHandle::ProcessHandle(pid_t process)
    : descriptor_(static_cast<int>(::syscall(SYS_pidfd_open, process, 0))) {}

bool ProcessHandle::kill() const {
  return descriptor_ &&
         ::syscall(SYS_pidfd_send_signal, descriptor_.get(), SIGKILL, nullptr, 0) == 0;
}

bool ProcessHandle::wait(rdmalib::Deadline deadline) const {
  return !descriptor_ || rdmalib::wait_for(descriptor_.get(), POLLIN, deadline);
}

void ProcessHandle::reap() const {
  constexpr int by_pidfd = 3;  // P_PIDFD, which C libraries before 2.36 do not name.
  siginfo_t info{};
  ::syscall(SYS_waitid, by_pidfd, descriptor_.get(), &info, WEXITED | WNOHANG, nullptr);
}

}  // namespace rfaas::detail
