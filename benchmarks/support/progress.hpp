#pragma once

#include <cstddef>
#include <string>

#include "base/os/clock.hpp"

namespace rfaas::bench {

/// A bar on stderr if that is a terminal, and otherwise nothing. It is erased at the end.
/// It has no thread and draws only in `show`, so its owner keeps it out of what is being timed.
class ProgressBar {
 public:
  ProgressBar(std::string label, std::size_t total);
  ProgressBar(const ProgressBar&) = delete;
  ProgressBar& operator=(const ProgressBar&) = delete;
  ~ProgressBar();

  /// Draws at most ten times a second.
  void show(std::size_t done);

 private:
  std::string label_;
  std::size_t total_;
  bool on_terminal_;
  base::Clock::time_point next_draw_;
};

}  // namespace rfaas::bench
