#pragma once

#include <array>
#include <cstdint>
#include <deque>
#include <string>
#include <string_view>
#include <vector>

#include "rdmalib/os/clock.hpp"

namespace rfaas::node {

enum class Channel : std::uint8_t { Stdout, Stderr };

/// Turns what an executor prints into a bounded flow of lines.
class OutputLog {
 public:
  /// A longer line is broken.
  static constexpr std::size_t max_line_size = 2048;
  static constexpr std::size_t lines_per_second = 1000;
  static constexpr std::size_t kept_error_lines = 10;

  void add(Channel channel, std::string_view text, rdmalib::Deadline now);

  /// Nothing more will come: completes the last lines.
  void finish();

  /// The lines to pass on since it was last called. A note stands in for those dropped.
  std::vector<std::string> take_lines();

  [[nodiscard]] std::string last_errors() const;

 private:
  void end_line(Channel channel);
  void note_dropped();

  std::array<std::string, 2> partial_;
  std::vector<std::string> lines_;
  std::deque<std::string> last_errors_;
  rdmalib::Deadline second_ends_;
  std::size_t allowance_ = 0;
  std::uint64_t dropped_ = 0;
};

}  // namespace rfaas::node
