#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace rfaas::cli::checks {

enum class Verdict : std::uint8_t {
  Ok,
  Warning,  ///< Calls work, though not as well as they could.
  Broken
};

struct Finding {
  std::string check;
  Verdict verdict = Verdict::Ok;
  std::string detail;
  std::string advice{};  ///< How to mend it.
};

using Findings = std::vector<Finding>;

}  // namespace rfaas::cli::checks
