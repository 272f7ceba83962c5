// What an executor may write to its socket, and to its stderr.

#include "common/wire/executor_messages.hpp"
#include "server/executor_manager/executor_frames.hpp"
#include "server/executor_manager/output_log.hpp"
#include "tests/fuzz/records.hpp"

int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  using namespace rfaas;
  const rdmalib::Bytes input = std::as_bytes(std::span(data, size));
  wire::Blob bytes(input.begin(), input.end());
  try {
    while (const auto message = node::take_executor_frame(bytes)) {
      fuzz::check_round_trip<wire::Load, wire::Loaded, wire::Failure>(*message);
    }
  } catch (const Error& error) {
    fuzz::require(error.code() == ErrorCode::ProtocolError, "nonsense is named so");
  }

  node::OutputLog log;
  log.add(node::Channel::Stderr, {reinterpret_cast<const char*>(data), size}, {});
  log.finish();
  const std::vector<std::string> lines = log.take_lines();
  fuzz::require(lines.size() <= node::OutputLog::lines_per_second + 1, "lines are few");
  for (const std::string& line : lines) {
    fuzz::require(line.size() <= node::OutputLog::max_line_size, "a line is short");
    fuzz::require(line.find('\n') == std::string::npos, "a line is one line");
  }
  return 0;
}
