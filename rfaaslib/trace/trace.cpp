#include "rfaaslib/trace/trace.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cstdlib>

#include "common/settings/json.hpp"
#include "rfaaslib/threads.hpp"

namespace rfaas::detail {
namespace {

/// Twice as many records are the most that a trace holds: about 14 MiB.
constexpr std::size_t most_waiting_calls = std::size_t{1} << 17;
constexpr std::size_t most_waiting_text = std::size_t{1} << 20;

/// What the first transfer to a worker is taken to need, at most.
constexpr std::int64_t usual_transfer = 5000;

const char* trace_path() { return ::secure_getenv("RFAAS_TRACE"); }
std::int64_t now_ns() { return base::Clock::now().time_since_epoch().count(); }

/// The format counts in microseconds.
std::string microseconds(std::int64_t nanoseconds) {
  return fmt::format("{}.{:03}", nanoseconds / 1000, nanoseconds % 1000);
}

std::string row_name(unsigned group, std::string_view kind, unsigned row, const std::string& name) {
  return fmt::format(R"(,{}{{"ph":"M","name":"{}_name","pid":{},"tid":{},"args":{{"name":{}}}}})",
                     '\n', kind, group, row, settings::json_string(name));
}

}  // namespace

bool Trace::is_wanted() { return trace_path() != nullptr && *trace_path() != '\0'; }

Trace::Trace(const std::string& lease, Log log)
    : file_(TraceFile::at(trace_path())),
      group_(file_.next_group()),
      log_(std::move(log)),
      names_(row_name(group_, "process", 0, lease)),
      thread_(start_thread("rfaas-trace", [this] { serve(); })) {}

Trace::~Trace() {
  {
    const base::Lock lock(mutex_);
    closing_ = true;
  }
  changed_.notify_one();
  thread_.join();
}

// --- For the engine.

void Trace::name_worker(unsigned worker, const std::string& node) {
  const base::Lock lock(mutex_);
  names_ +=
      row_name(group_, "thread", row_of(worker), fmt::format("worker {} on {}", worker, node));
}

void Trace::submitted(const Call& call) {
  pending_[&call] = {.callee = call.callee, .submitted = now_ns()};
}

void Trace::sent(const Call& call, unsigned worker) {
  Record& record = pending_[&call];
  record.worker = worker;
  record.sent = now_ns();
}

void Trace::replied(const Call& call, base::Bytes reply) {
  constexpr float longest = 1e17F;  // A function may have written anything there.
  const wire::Reply head = wire::Reply::read(reply.data());
  if (head.started <= 0 || static_cast<float>(head.started) > 10 * longest ||
      !(head.duration >= 0 && head.duration < longest)) {
    return;
  }
  Record& record = pending_[&call];
  record.started = head.started;
  record.duration = static_cast<std::int64_t>(head.duration);
}

void Trace::ended(const Call& call) {
  Record record = pending_[&call];
  pending_.erase(&call);
  record.ended = now_ns();
  if (call.error) record.failure = call.error->code();
  add(record);
}

void Trace::task_ended(const Callee& callee, unsigned worker, base::Deadline submitted,
                       const wire::ReportRecord* report, const Error* error) {
  constexpr std::int64_t longest = std::int64_t{1} << 60;  // A function may have written anything.
  Record record{.callee = &callee,
                .worker = worker,
                .submitted = submitted.time_since_epoch().count(),
                .ended = now_ns(),
                .is_task = true};
  if (error != nullptr) record.failure = error->code();
  if (report != nullptr && report->started > 0 && report->duration >= 0 &&
      std::max(report->started, report->duration) < longest) {
    record.sent = record.submitted;
    record.started = report->started;
    record.duration = report->duration;
  }
  add(record);
}

void Trace::add(const Record& record) {
  const base::Lock lock(mutex_);
  if (ended_.size() == most_waiting_calls) {
    ++left_out_;
  } else {
    ended_.push_back(record);
  }
}

// --- Writing.

void Trace::serve() {
  std::vector<Record> records;
  bool failed = false;
  const auto flush = [&] {
    try {
      if (!failed && !events_.empty()) file_.append(std::move(events_));
    } catch (const std::runtime_error& error) {
      failed = true;
      log_(LogLevel::Warning, fmt::format("the trace ends here: {}", error.what()));
    }
    events_.clear();
  };
  for (bool last = false; !last; records.clear()) {
    {
      base::Lock lock(mutex_);
      if (!closing_ && ended_.size() < most_waiting_calls / 8) {
        changed_.wait_for(lock, std::chrono::milliseconds(10));
      }
      last = closing_;
      records.swap(ended_);
      events_ += std::exchange(names_, {});
      if (last && left_out_ != 0) {
        log_(LogLevel::Warning,
             fmt::format("the trace fell behind, and leaves out {} calls", left_out_));
      }
    }
    for (const Record& record : records) {
      if (!failed) write_call(record);
      if (events_.size() > most_waiting_text) flush();
    }
    if (last) {
      for (const auto& [worker, row] : rows_) write_transfer(worker, row.reply_seen);
    }
    flush();
  }
}

void Trace::write_call(const Record& record) {
  const auto [known, is_new] = quoted_names_.try_emplace(record.callee);
  if (is_new) known->second = settings::json_string(record.callee->name);
  const std::string arguments = fmt::format(
      R"({{"call":{},"function":{}{}}})", ++calls_, known->second,
      record.failure ? fmt::format(R"(,"error":"{}")", to_string(*record.failure)) : "");
  const std::int64_t left =
      record.sent == 0 ? record.ended : write_run(record, known->second, arguments);

  // Many calls wait at once, so these have rows of their own.
  fmt::format_to(
      std::back_inserter(events_),
      R"(,{0}{{"ph":"b","cat":"waiting","name":"waiting","id2":{{"local":"{1}"}},"pid":{2},"tid":{3},"ts":{4},"args":{5}}})"
      R"(,{0}{{"ph":"e","cat":"waiting","name":"waiting","id2":{{"local":"{1}"}},"pid":{2},"tid":{3},"ts":{6}}})",
      '\n', calls_, group_, row_of(record.worker), microseconds(record.submitted), arguments,
      microseconds(left));
}

std::int64_t Trace::write_run(const Record& record, std::string_view name,
                              std::string_view arguments) {
  Row& row = rows_[record.worker];
  std::int64_t start = std::max(record.sent, row.end);
  std::int64_t end = record.ended;
  if (record.started != 0) {
    // The function ran after the request left and before the reply came, which bounds how far the
    // two clocks are apart.
    const std::int64_t least = start - record.started;
    const std::int64_t most = std::max(least, record.ended - record.duration - record.started);
    const bool may_share_clock = least <= 0 && most >= 0;
    const std::int64_t guess =
        may_share_clock ? 0 : least + std::min((most - least) / 2, usual_transfer);
    row.offset = std::clamp(row.offset.value_or(guess), least, most);
    start = record.started + *row.offset;
    end = start + record.duration;
  }
  write_transfer(record.worker, std::min(row.reply_seen, record.sent));
  const std::int64_t left = row.end = std::max(row.end, record.is_task ? start : record.sent);
  write_transfer(record.worker, start);
  write_slice(record.worker, name, record.started != 0 ? "running" : "unanswered", end, arguments);
  row.reply_seen = record.is_task ? 0 : record.ended;
  return left;
}

void Trace::write_transfer(unsigned worker, std::int64_t until) {
  if (until > rows_[worker].end) write_slice(worker, R"("transfer")", "transfer", until, "{}");
}

/// From the end of the worker's row.
void Trace::write_slice(unsigned worker, std::string_view name, std::string_view kind,
                        std::int64_t until, std::string_view arguments) {
  std::int64_t& end = rows_[worker].end;
  until = std::max(until, end);
  fmt::format_to(
      std::back_inserter(events_),
      R"(,{}{{"ph":"X","cat":"{}","name":{},"pid":{},"tid":{},"ts":{},"dur":{},"args":{}}})", '\n',
      kind, name, group_, row_of(worker), microseconds(end), microseconds(until - end), arguments);
  end = until;
}

}  // namespace rfaas::detail
