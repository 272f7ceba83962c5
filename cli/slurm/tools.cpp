#include "cli/slurm/tools.hpp"

#include <fmt/core.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <csignal>
#include <stdexcept>

#include "base/os/descriptor.hpp"

namespace rfaas::cli::batch {
namespace {

using base::Descriptor;

Descriptor file_with(std::string_view content) {
  Descriptor file = base::own(::memfd_create("rfaas", MFD_CLOEXEC), "make a file in memory");
  if (std::cmp_not_equal(::pwrite(file.get(), content.data(), content.size(), 0), content.size())) {
    base::throw_errno("write a file in memory");
  }
  return file;
}

std::string content_of(const Descriptor& file) {
  std::string content;
  std::array<char, 4096> block{};
  while (true) {
    const ssize_t size =
        ::pread(file.get(), block.data(), block.size(), static_cast<off_t>(content.size()));
    if (size < 0) base::throw_errno("read a file in memory");
    if (size == 0) return content;
    content.append(block.data(), static_cast<std::size_t>(size));
  }
}

pid_t spawn(std::vector<std::string>& command, std::vector<std::string>& environment,
            const Descriptor& in, const Descriptor& out) {
  const std::vector<char*> words = pointers_to(command);
  const std::vector<char*> variables = pointers_to(environment);

  posix_spawnattr_t attributes;
  ::posix_spawnattr_init(&attributes);
  sigset_t none;
  ::sigemptyset(&none);
  ::posix_spawnattr_setsigmask(&attributes, &none);
  ::posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK);
  posix_spawn_file_actions_t actions;
  ::posix_spawn_file_actions_init(&actions);
  ::posix_spawn_file_actions_adddup2(&actions, in.get(), STDIN_FILENO);
  ::posix_spawn_file_actions_adddup2(&actions, out.get(), STDOUT_FILENO);
  pid_t child = 0;
  const int failure =
      ::posix_spawnp(&child, words[0], &actions, &attributes, words.data(), variables.data());
  ::posix_spawn_file_actions_destroy(&actions);
  ::posix_spawnattr_destroy(&attributes);
  if (failure == ENOENT) {
    throw std::runtime_error(fmt::format(
        "cannot find {} in PATH: run this on a machine that submits Slurm jobs", command[0]));
  }
  errno = failure;
  if (failure != 0) base::throw_errno("run " + command[0]);
  return child;
}

}  // namespace

std::vector<std::string> environment_without(std::initializer_list<std::string_view> starts) {
  std::vector<std::string> kept;
  for (char** entry = environ; *entry != nullptr; ++entry) {
    const std::string_view text = *entry;
    if (std::ranges::none_of(starts,
                             [&](std::string_view start) { return text.starts_with(start); })) {
      kept.emplace_back(text);
    }
  }
  return kept;
}

/// They would hide jobs, change what cancelling one means, or set options that `start` refuses. The
/// last describes the job that this program may be running in, and would pass for a new one's.
std::vector<std::string> tool_environment() {
  return environment_without({"SQUEUE_", "SCANCEL_", "SBATCH_CLUSTERS=", "SBATCH_ARRAY_INX=",
                              "SBATCH_WAIT=", "SLURM_MEM_PER_"});
}

std::vector<char*> pointers_to(std::vector<std::string>& words) {
  std::vector<char*> pointers(words.size() + 1);
  std::ranges::transform(words, pointers.begin(), [](std::string& word) { return word.data(); });
  return pointers;
}

std::string run_tool(std::vector<std::string> command, std::string_view input,
                     std::vector<std::string> environment) {
  static_cast<void>(std::signal(SIGCHLD, SIG_DFL));  // If it is ignored, the status is lost.
  const Descriptor in = file_with(input);
  const Descriptor out = file_with({});
  const pid_t child = spawn(command, environment, in, out);
  int status = 0;
  while (::waitpid(child, &status, 0) < 0) {
    if (errno != EINTR) base::throw_errno("wait for " + command[0]);
  }
  if (status == 0) return content_of(out);
  throw std::runtime_error(
      WIFEXITED(status) ? fmt::format("{} failed with status {}", command[0], WEXITSTATUS(status))
                        : fmt::format("{} was ended by signal {}", command[0], WTERMSIG(status)));
}

}  // namespace rfaas::cli::batch
