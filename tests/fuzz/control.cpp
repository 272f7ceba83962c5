// What reaches a manager or a client on a control connection, and a manager from its executors.

#include <unistd.h>

#include <filesystem>
#include <set>

#include "common/control/frame.hpp"
#include "common/wire/cluster_messages.hpp"
#include "common/wire/executor_messages.hpp"
#include "common/wire/node_messages.hpp"
#include "common/wire/placement_messages.hpp"
#include "server/executor_manager/executor_frames.hpp"
#include "server/executor_manager/files/file_list.hpp"
#include "server/executor_manager/output_log.hpp"
#include "server/executor_manager/status_page.hpp"
#include "tests/fuzz/decoders.hpp"

namespace rfaas::fuzz {
namespace {

using namespace wire;

template <class Record>
bool round_trips_as(const control::Message& message) {
  if (!message.is<Record>()) return false;
  Blob bytes;
  if (!passes(ErrorCode::ProtocolError, [&] { bytes = encode(message.as<Record>()); }))
    return false;
  require(encode(decode<Record>(bytes)) == bytes, "a record survives a round trip");
  return true;
}

template <class... Records>
bool round_trips_as_one_of(const control::Message& message) {
  return (round_trips_as<Records>(message) || ...);
}

bool is_a_record(const control::Message& message) {
  return round_trips_as_one_of<
      control::Hello, Done, Failure, NodeInfo, DescribeNode, Acquire, Acquired, ListFiles,
      MissingFiles, FileBytes, CallsFailed, ShareCancelled, Halt, Refresh, EndLease, CancelLease,
      LeaseCancelled, StartExecutor, ExecutorStarted, ExecutorEnded, StopExecutor, ShrinkShare,
      Release, Released, ExecutorOutput, Draining, Place, Placed, Load, Loaded, Probe, Report, Join,
      Joined, Invite, Reserve, Withdraw, Remove, Leave, ListNodes, ListNodes::Reply, ListLeases,
      ListLeases::Reply, ListUsage, ListUsage::Reply, WithdrawCalls>(message);
}

/// A type, and then the record.
bool record(Bytes input) {
  const MessageType type{take_number<std::uint16_t>(input)};
  const control::Message message{type, 0, {input.begin(), input.end()}};
  passes(ErrorCode::ProtocolError, [&] { static_cast<void>(message.as_error()); });
  return is_a_record(message);
}

/// The frames up to the first refusal, written out again.
Blob reframe(Bytes input, std::size_t read_size) {
  Blob frames;
  control::FrameDecoder decoder;
  passes(ErrorCode::ProtocolError, [&] {
    while (!input.empty()) {
      Bytes read = take(input, read_size);
      while (const auto frame = decoder.next(read)) {
        const control::Message& message = frame->message;
        control::append_frame(frames, {message.type, frame->is_reply, message.request},
                              message.body);
      }
      require(read.empty(), "the decoder takes all of a read");
    }
  });
  return frames;
}

/// The size of each read less 1, and then the stream.
bool control_frames(Bytes input) {
  const std::size_t read_size = take_number<std::uint8_t>(input) + 1U;
  const Blob frames = reframe(input, read_size);
  require(frames == reframe(input, input.size()), "how a stream is cut into reads does not matter");
  require(frames.size() <= input.size(), "frames hold no more than arrived");
  return !frames.empty();
}

bool executor_frames(Bytes input) {
  Blob unread(input.begin(), input.end());
  Blob frames;
  passes(ErrorCode::ProtocolError, [&] {
    while (const auto message = node::take_executor_frame(unread)) {
      const Blob frame = node::executor_frame(message->type, message->body);
      frames.insert(frames.end(), frame.begin(), frame.end());
    }
  });
  const bool any = !frames.empty();
  frames.insert(frames.end(), unread.begin(), unread.end());
  require(std::ranges::equal(frames, input), "each byte is in a frame or still unread");
  return any;
}

bool executor_output(Bytes input) {
  node::OutputLog log;
  log.add(node::Channel::Stderr, as_text(take(input, input.size() / 2)), {});
  log.add(node::Channel::Stderr, as_text(input), {});
  log.finish();
  const std::vector<OutputLine> lines = log.take_lines();
  require(lines.size() <= node::OutputLog::lines_per_second + 1, "lines are few");
  for (const auto& [line, worker] : lines) {
    require(line.size() <= node::OutputLog::max_line_size, "a line is short");
    require(line.find('\n') == std::string::npos, "a line is one line");
  }
  return !lines.empty();
}

/// A line for each file: its kind, its size and its name. Each is listed by itself.
bool file_list(Bytes input) {
  node::FileList list;
  for (std::string_view text = as_text(input); text.size() > 2;) {
    const std::string_view line = text.substr(0, text.find('\n', 2));
    text.remove_prefix(std::min(line.size() + 1, text.size()));
    const std::array files{
        FileEntry{std::string(line.substr(2)), static_cast<FileKind>(line[0] - '0'),
                  (std::uint64_t{1} << static_cast<unsigned>(line[1] - '0') % 64) - 1}};
    passes(ErrorCode::InvalidArgument, [&] {
      list.check(files);
      list.add(files);
    });
  }
  std::set<std::filesystem::path> folders{libraries_folder, data_folder};
  std::uint64_t bytes = 0;
  for (const auto& [name, file] : list.entries()) {
    const std::filesystem::path path = name;
    require(path.lexically_normal().native() == name && path.has_filename(), "a name is plain");
    require(folders.contains(path.parent_path()), "a file lies in a folder that came before it");
    if (file.kind == FileKind::Folder) folders.insert(path);
    require((bytes += file.size) <= max_application_size, "the files keep to their limit");
  }
  return !list.entries().empty();
}

bool status_page(Bytes input) {
  constexpr std::uint32_t workers = 2;
  static const node::StatusPage page(workers);
  std::array<std::byte, sizeof(ExecutorStatus) + workers * sizeof(WorkerStatus)> content{};
  // The input has the words and the first backtrace's start, and then the workers.
  std::ranges::copy(take(input, 128), content.begin());
  std::ranges::copy(take(input, workers * sizeof(WorkerStatus)), &content[sizeof(ExecutorStatus)]);
  require(::pwrite(page.descriptor(), content.data(), content.size(), 0) == std::ssize(content),
          "the page can be written");

  const node::CrashReport words = page.crash_report(workers);
  require(words.culprit.value_or(0) < workers, "the culprit is one of the workers");
  for (const Backtrace& backtrace : words.backtraces) {
    require(backtrace.worker.value_or(0) < workers, "a backtrace is of one of the workers");
    require(indented(backtrace).find('\033') == std::string::npos, "a backtrace is printable");
  }
  UsageFigures usage;
  page.add_counters(workers, usage);
  require(usage.function_time.count() >= 0 && usage.hot_polling_time.count() >= 0,
          "no time is negative");
  return words.culprit.has_value();
}

}  // namespace

std::vector<Decoder> control_decoders() {
  return {{"control", "record", record},
          {"control", "control_frames", control_frames},
          {"control", "executor_frames", executor_frames},
          {"control", "executor_output", executor_output},
          {"control", "file_list", file_list},
          {"control", "status_page", status_page}};
}

}  // namespace rfaas::fuzz
