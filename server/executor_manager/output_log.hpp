#pragma once

#include <cstdint>
#include <deque>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "base/os/clock.hpp"
#include "common/wire/node_messages.hpp"

namespace rfaas::node {

enum class Channel : std::uint8_t { Stdout, Stderr };

/// Turns what an executor prints into a bounded flow of lines.
class OutputLog {
 public:
  /// A longer line is broken.
  static constexpr std::size_t max_line_size = 2048;
  static constexpr std::size_t lines_per_second = 1000;
  static constexpr std::size_t kept_error_lines = 10;

  void add(Channel channel, std::string_view text, base::Deadline now,
           std::optional<std::uint32_t> worker = {});

  /// Nothing more will come: completes the last lines.
  void finish();

  /// The lines to pass on since it was last called. A note stands in for those dropped.
  std::vector<wire::OutputLine> take_lines();

  [[nodiscard]] std::string last_errors() const;

 private:
  using Writer = std::pair<Channel, std::optional<std::uint32_t>>;

  void end_line(const Writer& writer, std::string& line);
  void note_dropped();

  std::map<Writer, std::string> partial_;
  std::vector<wire::OutputLine> lines_;
  std::deque<std::string> last_errors_;
  base::Deadline second_ends_;
  std::size_t allowance_ = 0;
  std::uint64_t dropped_ = 0;
};

}  // namespace rfaas::node
