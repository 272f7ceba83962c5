#pragma once

#include <functional>
#include <span>
#include <stdexcept>
#include <string>
#include <string_view>

namespace rfaas::program {

/// A command line without the program's name.
using Words = std::span<const std::string>;

/// The command line is wrong. The exit status is 2.
class UsageError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// Thrown once --help or --version has been answered. The exit status is 0.
class Answered : public std::exception {};

/// The whole of a `main`. Returns what `body` does. If that throws, or stdout cannot be written,
/// it prints "name: reason" to stderr and returns 1, or 2 for a UsageError. Ignores SIGPIPE.
int run_main(std::string_view name, int argc, const char* const* argv,
             const std::function<int(Words)>& body) noexcept;

/// Writes to stdout and flushes it. Throws std::system_error.
void print(std::string_view text);

}  // namespace rfaas::program
