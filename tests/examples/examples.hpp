#pragma once

#include <cstdlib>
#include <stdexcept>

#include "tests/programs/expectations.hpp"

namespace rfaas::test {

/// Whether it was built. In CI it must have been.
inline bool has_example(const std::string& name) {
  const bool built = has(BUILT_EXAMPLES, " " + name + " ");
  EXPECT_TRUE(built || std::getenv("CI") == nullptr) << name << " was left out of the build";
  return built;
}

#define NEEDS_EXAMPLE(name) \
  if (!has_example(name)) GTEST_SKIP() << "a library that this example needs is missing"

inline Words joined(Words words, const Words& more) {
  words.insert(words.end(), more.begin(), more.end());
  return words;
}

inline Words example(const std::string& name, const Words& arguments = {}) {
  return joined({built_file("examples/" + name)}, arguments);
}

/// A copy of the example, whose workers get a library that computes nothing.
inline Words with_wrong_answers(const TemporaryFolder& folder, const std::string& name,
                                const Words& arguments) {
  std::filesystem::copy(built_file("examples/" + name), folder / name);
  std::filesystem::copy(library("wrong_answers"), folder / ("lib" + name + ".so"));
  return joined({"env", "LD_LIBRARY_PATH=" + built_file("lib"), folder / name}, arguments);
}

/// A number in a report that was printed with --json.
inline double figure(const std::string& report, const std::string& name) {
  const std::size_t at = report.find('"' + name + "\": ");
  if (at == std::string::npos) throw std::runtime_error("there is no " + name + " in " + report);
  return std::stod(report.substr(at + name.size() + 4));
}

}  // namespace rfaas::test
