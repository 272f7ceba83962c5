#pragma once

#include <sys/types.h>

#include <csignal>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "base/os/clock.hpp"

namespace rfaas::cli::batch {

/// From when it is made, signals that ask this program to end, and SIGCHLD, come only from `next`.
class SignalQueue {
 public:
  SignalQueue();

  struct Signal {
    int number = 0;
    bool from_terminal = false;  ///< Then the whole foreground process group has had it.
  };

  /// Nothing at the deadline, or if a child has changed state.
  std::optional<Signal> next(base::Deadline deadline);

 private:
  sigset_t wanted_{};
};

/// A program that this one has started. It gets SIGTERM if this one dies, and SIGKILL if it
/// outlives this object.
class Child {
 public:
  struct Options {
    std::vector<std::string> environment;

    /// Takes its stdout and stderr. It then has no input, and gets no signals from the terminal.
    std::filesystem::path log{};
  };

  /// If the program cannot be run, the child says why and ends with 126 or 127, as a shell's would.
  Child(std::vector<std::string> command, Options options);
  Child(const Child&) = delete;
  Child& operator=(const Child&) = delete;
  ~Child();

  /// Once it has ended: its exit status, or 128 and its signal.
  std::optional<int> status();
  void signal(int number);

 private:
  pid_t id_;
  std::optional<int> status_;
};

}  // namespace rfaas::cli::batch
