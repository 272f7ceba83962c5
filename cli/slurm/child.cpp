#include "cli/slurm/child.hpp"

#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>

#include "base/os/descriptor.hpp"
#include "base/text.hpp"
#include "cli/slurm/tools.hpp"
#include "common/program/log.hpp"

namespace rfaas::cli::batch {

SignalQueue::SignalQueue() {
  static_cast<void>(std::signal(SIGCHLD, SIG_DFL));  // If it is ignored, statuses are lost.
  ::sigemptyset(&wanted_);
  for (const int number : {SIGINT, SIGQUIT, SIGTERM, SIGHUP, SIGUSR1, SIGUSR2, SIGCHLD}) {
    // One that is ignored, as under nohup, stays so.
    struct sigaction action{};
    ::sigaction(number, nullptr, &action);
    if (action.sa_handler != SIG_IGN) ::sigaddset(&wanted_, number);
  }
  ::pthread_sigmask(SIG_BLOCK, &wanted_, nullptr);
}

std::optional<SignalQueue::Signal> SignalQueue::next(base::Deadline deadline) {
  const int left = base::milliseconds_until(deadline);
  const timespec timeout{left / 1000, left % 1000 * 1'000'000L};
  siginfo_t info{};
  const int number = ::sigtimedwait(&wanted_, &info, left < 0 ? nullptr : &timeout);
  if (number < 0 || number == SIGCHLD) return std::nullopt;
  return Signal{number, info.si_code == SI_KERNEL};
}

Child::Child(std::vector<std::string> command, Options options) {
  const std::vector<char*> words = pointers_to(command);
  const std::vector<char*> variables = pointers_to(options.environment);
  base::Descriptor input;
  base::Descriptor output;
  if (!options.log.empty()) {
    input = base::own(::open("/dev/null", O_RDONLY | O_CLOEXEC), "open /dev/null");
    output = base::own(::open(options.log.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600),
                       "write " + options.log.string());
  }
  const pid_t parent = ::getpid();
  id_ = ::fork();  // posix_spawn cannot set a death signal.
  if (id_ < 0) base::throw_errno("start " + command.front());
  if (id_ > 0) return;

  if (output) {
    ::setpgid(0, 0);
    ::dup2(input.get(), STDIN_FILENO);
    ::dup2(output.get(), STDOUT_FILENO);
    ::dup2(output.get(), STDERR_FILENO);
  }
  static_cast<void>(std::signal(SIGPIPE, SIG_DFL));
  sigset_t none;
  ::sigemptyset(&none);
  ::pthread_sigmask(SIG_SETMASK, &none, nullptr);
  ::prctl(PR_SET_PDEATHSIG, SIGTERM);
  if (::getppid() == parent) ::execvpe(words[0], words.data(), variables.data());
  const int error = errno;
  log::error("cannot run {}: {}", base::printable(command.front()), base::errno_text(error));
  ::_exit(error == ENOENT ? 127 : 126);
}

Child::~Child() {
  if (status()) return;
  signal(SIGKILL);
  ::waitpid(id_, nullptr, 0);
}

std::optional<int> Child::status() {
  if (int word = 0; !status_ && ::waitpid(id_, &word, WNOHANG) == id_) {
    status_ = WIFEXITED(word) ? WEXITSTATUS(word) : 128 + WTERMSIG(word);
  }
  return status_;
}

void Child::signal(int number) {
  if (!status()) ::kill(id_, number);
}

}  // namespace rfaas::cli::batch
