#pragma once

// The command line that the examples share. Nothing here is needed to use rFaaS.

#include <array>
#include <cstddef>
#include <filesystem>
#include <map>
#include <stdexcept>
#include <string>
#include <vector>

#include <rfaas/rfaas.hpp>

namespace example {

/// Ends the program with status 2.
struct UsageError : std::runtime_error {
  using std::runtime_error::runtime_error;
};

struct Flag {
  const char* name;
  const char* value;  ///< What the help calls its value. Null if it takes none.
  const char* help;
  std::string preset{};
};

struct Usage {
  const char* summary;
  std::vector<Flag> flags;      ///< Besides those that every example has.
  const char* files = nullptr;  ///< What the help calls the other arguments. Null if none.
};

/// The accessors throw UsageError for a value that is missing or makes no sense.
class Flags {
 public:
  Flags(int argc, char** argv, const Usage& usage);

  [[nodiscard]] bool has(const std::string& name) const { return values_.contains(name); }
  [[nodiscard]] const std::string& text(const std::string& name) const;
  [[nodiscard]] std::size_t number(const std::string& name, std::size_t least,
                                   std::size_t most) const;
  [[nodiscard]] std::array<float, 3> triple(const std::string& name, float least, float most) const;
  [[nodiscard]] unsigned cores(unsigned least = 1) const;
  [[nodiscard]] const std::vector<std::filesystem::path>& files() const { return files_; }

  [[nodiscard]] rfaas::Transport transport() const;

  /// For the cluster that the flags name, or else for this machine.
  [[nodiscard]] rfaas::Client client() const;

 private:
  std::map<std::string, std::string> values_;
  std::vector<std::filesystem::path> files_;
};

/// How many CPUs this process may run on, but at least `least`, as a flag's preset.
std::string cores_here(int least = 1);

/// libNAME.so, beside the program NAME.
std::filesystem::path library();

/// Answers --help and --version, or runs `body`. Explains what it throws, and returns the status.
int run(int argc, char** argv, const Usage& usage, int (*body)(const Flags&));

}  // namespace example
