#pragma once

#include <sys/types.h>

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "tests/support/eventually.hpp"
#include "tests/support/folder.hpp"

namespace rfaas::test {

using Words = std::vector<std::string>;

struct ProcessOptions {
  std::string input{};

  /// NAME=VALUE, on top of the test's own environment. HOME, RFAAS_KEY_FILE and the XDG folders
  /// lie in a temporary folder unless they are given here.
  Words environment{};

  Words launcher{};  ///< Goes before the command, which it is to exec.
};

/// A child whose output goes to files. It is killed with this object, or with the test's thread.
class Process {
 public:
  /// The program is looked up in PATH if its name has no slash.
  explicit Process(const Words& command, const ProcessOptions& options = {});
  Process(const Process&) = delete;
  Process& operator=(const Process&) = delete;
  ~Process();

  [[nodiscard]] pid_t id() const { return id_; }
  void signal(int number);
  [[nodiscard]] bool running();

  /// The exit status, or 128 plus the signal. Throws if it does not end.
  int wait(std::chrono::seconds limit = hang_timeout);

  [[nodiscard]] std::string output() const { return read_file(folder_ / "stdout"); }
  [[nodiscard]] std::string errors() const { return read_file(folder_ / "stderr"); }

  /// The rest of the first line of stdout that starts so. Throws, with stderr, if none comes.
  std::string wait_for_line(std::string_view start);

 private:
  TemporaryFolder folder_;
  std::string name_;
  pid_t id_ = 0;
  std::optional<int> status_;
};

struct Finished {
  int status = 0;
  std::string output;
  std::string errors;
};

Finished run(const Words& command, const ProcessOptions& options = {},
             std::chrono::seconds limit = hang_timeout);

}  // namespace rfaas::test
