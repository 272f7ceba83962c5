#pragma once

#include <gtest/gtest.h>

#include "tests/support/process.hpp"

namespace rfaas::test {

/// `program(name)` and its arguments.
inline Words command(std::string_view name, Words arguments) {
  arguments.insert(arguments.begin(), program(name));
  return arguments;
}

/// Runs a line of bash in which "$@" is the command.
inline Words in_shell(const std::string& line, Words command) {
  command.insert(command.begin(), {"bash", "-o", "pipefail", "-c", line, "bash"});
  return command;
}

inline bool has(std::string_view text, std::string_view part) {
  return text.find(part) != std::string_view::npos;
}

/// The stdout of a program that must have succeeded.
inline std::string output_of(const Finished& finished) {
  EXPECT_EQ(finished.status, 0) << finished.errors;
  return finished.output;
}

inline void expect_failure(const Finished& finished, int status, std::string_view words) {
  EXPECT_EQ(finished.status, status) << finished.errors;
  EXPECT_PRED2(has, finished.errors, words);
  EXPECT_EQ(finished.output, "");
}

}  // namespace rfaas::test
