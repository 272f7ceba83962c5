#include "server/executor_manager/keeper/keeper.hpp"

#include <fcntl.h>
#include <poll.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <cstdio>
#include <cstdlib>

#include "base/os/process.hpp"
#include "common/wire/executor_messages.hpp"
#include "server/executor_manager/files/folders.hpp"
#include "server/executor_manager/keeper/memory_guard.hpp"
#include "server/executor_manager/keeper/processes.hpp"

namespace rfaas::node {
namespace {

using namespace std::chrono_literals;

constexpr int lifeline = wire::executor_socket + 1;

/// How long a sandbox's own program gets to wind up, and then to clean up.
constexpr auto wrapper_timeout = 10s;

/// Leaves the keeper with these alone, at the numbers where the executor expects them.
void arrange_descriptors(const KeeperDescriptors& given) {
  const int null = ::open("/dev/null", O_RDWR | O_CLOEXEC);
  std::array wanted{null, given.output, given.errors, given.socket >= 0 ? given.socket : null,
                    given.lifeline};
  for (int& descriptor : wanted) descriptor = ::fcntl(descriptor, F_DUPFD, lifeline + 1);
  for (int number = 0; const int descriptor : wanted) {
    if (::dup2(descriptor, number++) < 0) base::throw_errno("arrange an executor's descriptors");
  }
  close_descriptors_from(lifeline + 1);
  ::fcntl(lifeline, F_SETFD, FD_CLOEXEC);
  if (given.socket < 0) ::fcntl(wire::executor_socket, F_SETFD, FD_CLOEXEC);
}

base::Descriptor child_signals() {
  sigset_t signals;
  ::sigemptyset(&signals);
  ::sigaddset(&signals, SIGCHLD);
  return base::own(::signalfd(-1, &signals, SFD_CLOEXEC | SFD_NONBLOCK), "create a signalfd");
}

class Keeper {
 public:
  explicit Keeper(const Launch& launch) : launch_(launch), guard_(make_memory_guard(launch)) {
    child_ =
        spawn(launch.command, launch, guard_->procs_descriptor(), launch.wrapped ? -1 : lifeline);
    ::close(wire::executor_socket);
    if (!launch.wrapped) adopt(child_);
  }

  KeeperReport run() {
    supervise();
    if (!status_) end_executor();
    report_.out_of_memory = guard_->is_exceeded();
    if (!status_ && launch_.wrapped) await_child(base::after(wrapper_timeout));
    if (!status_) end_child();
    read_status();
    if (launch_.wrapped && !launch_.clean_up.empty() && WIFSIGNALED(*status_)) clean_up();
    end_descendants();
    measure();
    return report_;
  }

 private:
  void adopt(pid_t executor) {
    executor_ = executor;
    executor_handle_ = base::ProcessHandle(executor);
    guard_->watch(executor);
  }

  /// Returns when the executor has ended, or is to be ended.
  void supervise() {
    while (!status_ && !guard_->is_exceeded()) {
      std::array<pollfd, 2> events{{{lifeline, POLLIN, 0}, {child_signals_.get(), POLLIN, 0}}};
      ::poll(events.data(), events.size(), base::milliseconds_until(guard_->next_check()));
      if (events[1].revents != 0) reap();
      if (events[0].revents != 0 && !read_orders()) return;
      if (base::Clock::now() >= guard_->next_check()) guard_->check();
    }
  }

  /// False once the lifeline has closed.
  bool read_orders() {
    KeeperOrder order;
    if (::recv(lifeline, &order, sizeof order, 0) != sizeof order) return false;
    if (order.wrapped_executor != 0) adopt(static_cast<pid_t>(order.wrapped_executor));
    if (order.memory_limit != 0) guard_->limit(order.memory_limit);
    return true;
  }

  void reap() {
    signalfd_siginfo signal{};
    while (::read(child_signals_.get(), &signal, sizeof signal) > 0) {
    }
    int status = 0;
    for (pid_t ended = 0; (ended = ::waitpid(-1, &status, WNOHANG)) > 0;) {
      if (ended == child_) status_ = status;
    }
  }

  void await_child(base::Deadline deadline) {
    while (!status_ && base::wait_for(child_signals_.get(), POLLIN, deadline)) reap();
  }

  void end_executor() {
    report_.stopped = executor_ == 0 || !is_exiting(executor_);
    if (launch_.wrapped) guard_->check();
    executor_handle_.kill();
  }

  void end_child() {
    ::kill(-child_, SIGKILL);
    ::kill(child_, SIGKILL);
    await_child(base::never);
  }

  void read_status() {
    constexpr int signal_offset = 128;  // How shells and sandboxes pass a signal on.
    const int status = status_.value_or(0);
    if (WIFSIGNALED(status)) {
      report_.signal = WTERMSIG(status);
    } else if (const int code = WEXITSTATUS(status);
               launch_.wrapped && code > signal_offset && code < signal_offset + NSIG) {
      report_.signal = code - signal_offset;
    } else {
      report_.exit_status = code;
    }
  }

  void clean_up() {
    status_.reset();
    child_ = spawn(launch_.clean_up, launch_, -1, -1);
    await_child(base::after(wrapper_timeout));
  }

  /// An orphan becomes this process's child, so ending children until none is left ends them all.
  /// A child's id cannot pass to another process before it is reaped here.
  void end_descendants() {
    executor_handle_.kill();
    while (true) {
      reap();
      if (::waitpid(-1, nullptr, WNOHANG) < 0) return;
      guard_->end_all();
      for (const pid_t child : children_of(::getpid())) {
        ::kill(-child, SIGKILL);
        ::kill(child, SIGKILL);
      }
      base::wait_for(child_signals_.get(), POLLIN, base::after(100ms));
    }
  }

  void measure() {
    rusage usage{};
    ::getrusage(RUSAGE_CHILDREN, &usage);
    const auto time = [](timeval value) {
      return std::chrono::seconds(value.tv_sec) + std::chrono::microseconds(value.tv_usec);
    };
    const ResourceUse seen = guard_->consumption();
    report_.cpu_time = std::max<std::chrono::nanoseconds>(
        seen.cpu_time, time(usage.ru_utime) + time(usage.ru_stime));
    report_.peak_memory_bytes =
        std::max(seen.peak_bytes, static_cast<std::uint64_t>(usage.ru_maxrss) << 10);
  }

  const Launch& launch_;
  std::unique_ptr<MemoryGuard> guard_;
  base::Descriptor child_signals_ = child_signals();
  pid_t child_ = 0;
  std::optional<int> status_;  ///< The child's, once it is reaped.
  pid_t executor_ = 0;
  base::ProcessHandle executor_handle_;
  KeeperReport report_;
};

[[noreturn]] void keep(const Launch& launch, const KeeperDescriptors& descriptors) noexcept {
  KeeperReport report{.exit_status = EXIT_FAILURE};
  int reply_to = descriptors.lifeline;
  try {
    // Signals stay blocked here, and these settings are for the child. A scheduler sends SIGTERM to
    // a whole job: a sandbox, or an executor that has no handler yet, must last through the drain.
    for (int number = 1; number < NSIG; ++number) {
      static_cast<void>(std::signal(number, number == SIGTERM ? SIG_IGN : SIG_DFL));
    }
    ::setpgid(0, 0);
    ::prctl(PR_SET_NAME, "rfaas-keeper");
    ::prctl(PR_SET_CHILD_SUBREAPER, 1);
    arrange_descriptors(descriptors);
    reply_to = lifeline;
    base::wait_for(lifeline, POLLIN, base::never);
    if (KeeperOrder first; ::recv(lifeline, &first, sizeof first, 0) == sizeof first) {
      report = Keeper(launch).run();
      list_files(launch.folders.scratch, launch.mount_points)
          .copy(report.left_files.data(), report.left_files.size() - 1);
    }
  } catch (const std::exception& error) {
    ::dprintf(STDERR_FILENO, "%s\n", error.what());
  }
  remove_folders(launch.folders);
  if (::send(reply_to, &report, sizeof report, MSG_NOSIGNAL) < 0) remove_folder(launch.cache);
  ::_exit(EXIT_SUCCESS);
}

}  // namespace

pid_t start_keeper(const Launch& launch, const KeeperDescriptors& descriptors) {
  sigset_t all;
  sigset_t before;
  ::sigfillset(&all);
  ::pthread_sigmask(SIG_SETMASK, &all, &before);
  const pid_t keeper = ::fork();
  if (keeper == 0) keep(launch, descriptors);
  ::pthread_sigmask(SIG_SETMASK, &before, nullptr);
  if (keeper < 0) base::throw_errno("start a process for an executor");
  return keeper;
}

void remove_folders(const Folders& folders) {
  remove_folder(folders.scratch);
  // `perf record` sets this for the program that it runs, and reads the libraries only after that.
  if (std::getenv("PERF_BUILDID_DIR") == nullptr ||
      ::rmdir((folders.application / wire::libraries_folder).c_str()) == 0 || errno == ENOENT) {
    remove_folder(folders.application);
  } else {
    remove_folder(folders.application / wire::data_folder);
  }
}

}  // namespace rfaas::node
