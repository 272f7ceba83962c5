#include "server/executor_manager/output_log.hpp"

#include <fmt/core.h>

#include <utility>

namespace rfaas::node {

void OutputLog::add(Channel channel, std::string_view text, base::Deadline now,
                    std::optional<std::uint32_t> worker) {
  if (now >= second_ends_) {
    second_ends_ = now + std::chrono::seconds(1);
    allowance_ = lines_per_second;
    note_dropped();
  }
  auto& [writer, line] = *partial_.try_emplace({channel, worker}).first;
  for (const char letter : text) {
    if (letter == '\n' || line.size() == max_line_size) end_line(writer, line);
    if (letter != '\n') line += letter;
  }
}

void OutputLog::finish() {
  for (auto& [writer, line] : partial_) {
    if (!line.empty()) end_line(writer, line);
  }
  note_dropped();
}

std::vector<wire::OutputLine> OutputLog::take_lines() { return std::exchange(lines_, {}); }

std::string OutputLog::last_errors() const {
  std::string text;
  for (const std::string& line : last_errors_) text += (text.empty() ? "" : "\n") + line;
  return text;
}

void OutputLog::end_line(const Writer& writer, std::string& line) {
  if (writer.first == Channel::Stderr) {
    if (last_errors_.size() == kept_error_lines) last_errors_.pop_front();
    last_errors_.push_back(line);
  }
  if (allowance_ > 0) {
    --allowance_;
    lines_.push_back({line, writer.second});
  } else {
    ++dropped_;
  }
  line.clear();
}

void OutputLog::note_dropped() {
  if (dropped_ == 0) return;
  lines_.push_back({fmt::format("[{} lines dropped: the limit is {} a second]",
                                std::exchange(dropped_, 0), lines_per_second)});
}

}  // namespace rfaas::node
