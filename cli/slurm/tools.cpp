#include "cli/slurm/tools.hpp"

#include <fmt/core.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <csignal>
#include <stdexcept>

#include "rdmalib/os/descriptor.hpp"

namespace rfaas::cli::batch {
namespace {

using rdmalib::Descriptor;

/// The first two would hide jobs, or change what cancelling one means. The last describes the job
/// that this program may be running in, and would pass for the memory of a new one.
std::vector<char*> environment() {
  std::vector<char*> kept;
  for (char** entry = environ; *entry != nullptr; ++entry) {
    const std::string_view text = *entry;
    if (!text.starts_with("SQUEUE_") && !text.starts_with("SCANCEL_") &&
        !text.starts_with("SLURM_MEM_PER_")) {
      kept.push_back(*entry);
    }
  }
  kept.push_back(nullptr);
  return kept;
}

Descriptor file_with(std::string_view content) {
  Descriptor file = rdmalib::own(::memfd_create("rfaas", MFD_CLOEXEC), "make a file in memory");
  if (std::cmp_not_equal(::pwrite(file.get(), content.data(), content.size(), 0), content.size())) {
    rdmalib::throw_errno("write a file in memory");
  }
  return file;
}

std::string content_of(const Descriptor& file) {
  std::string content;
  std::array<char, 4096> block{};
  while (true) {
    const ssize_t size =
        ::pread(file.get(), block.data(), block.size(), static_cast<off_t>(content.size()));
    if (size < 0) rdmalib::throw_errno("read a file in memory");
    if (size == 0) return content;
    content.append(block.data(), static_cast<std::size_t>(size));
  }
}

pid_t spawn(std::vector<std::string>& command, const Descriptor& in, const Descriptor& out) {
  std::vector<char*> words;
  words.reserve(command.size() + 1);
  for (std::string& word : command) words.push_back(word.data());
  words.push_back(nullptr);
  const std::vector<char*> variables = environment();

  posix_spawn_file_actions_t actions;
  ::posix_spawn_file_actions_init(&actions);
  ::posix_spawn_file_actions_adddup2(&actions, in.get(), STDIN_FILENO);
  ::posix_spawn_file_actions_adddup2(&actions, out.get(), STDOUT_FILENO);
  pid_t child = 0;
  const int failure =
      ::posix_spawnp(&child, words[0], &actions, nullptr, words.data(), variables.data());
  ::posix_spawn_file_actions_destroy(&actions);
  if (failure == ENOENT) {
    throw std::runtime_error(fmt::format(
        "cannot find {} in PATH: run this on a machine that submits Slurm jobs", command[0]));
  }
  errno = failure;
  if (failure != 0) rdmalib::throw_errno("run " + command[0]);
  return child;
}

}  // namespace

std::string run_tool(std::vector<std::string> command, std::string_view input) {
  static_cast<void>(std::signal(SIGCHLD, SIG_DFL));  // If it is ignored, the status is lost.
  const Descriptor in = file_with(input);
  const Descriptor out = file_with({});
  const pid_t child = spawn(command, in, out);
  int status = 0;
  while (::waitpid(child, &status, 0) < 0) {
    if (errno != EINTR) rdmalib::throw_errno("wait for " + command[0]);
  }
  if (status == 0) return content_of(out);
  throw std::runtime_error(
      WIFEXITED(status) ? fmt::format("{} failed with status {}", command[0], WEXITSTATUS(status))
                        : fmt::format("{} was ended by signal {}", command[0], WTERMSIG(status)));
}

}  // namespace rfaas::cli::batch
