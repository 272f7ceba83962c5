#pragma once

#include <condition_variable>
#include <map>
#include <thread>
#include <unordered_map>

#include "common/wire/task_records.hpp"
#include "rfaaslib/calls/call.hpp"
#include "rfaaslib/log.hpp"
#include "rfaaslib/trace/trace_file.hpp"

namespace rfaas::detail {

/// The timeline of one lease's calls, for the file that $RFAAS_TRACE names. The engine tells it of
/// each step under its lock, and a thread of its own writes them. If that falls too far behind,
/// calls are left out and counted.
class Trace {
 public:
  static bool is_wanted();

  /// Throws Error or std::system_error.
  Trace(const std::string& lease, Log log);
  Trace(const Trace&) = delete;
  Trace& operator=(const Trace&) = delete;

  /// Writes what is left.
  ~Trace();

  void name_worker(unsigned worker, const std::string& node) RFAAS_EXCLUDES(mutex_);
  void submitted(const Call& call);
  void sent(const Call& call, unsigned worker);
  void replied(const Call& call, base::Bytes reply);
  void ended(const Call& call) RFAAS_EXCLUDES(mutex_);

  /// A submitted call is told of once. It may have no report, and no error.
  void task_ended(const Callee& callee, unsigned worker, base::Deadline submitted,
                  const wire::ReportRecord* report, const Error* error) RFAAS_EXCLUDES(mutex_);

 private:
  /// Times are in nanoseconds, and 0 for a step that the call did not reach.
  struct Record {
    const Callee* callee = nullptr;
    unsigned worker = 0;
    std::optional<ErrorCode> failure{};
    std::int64_t submitted = 0;
    std::int64_t sent = 0;
    std::int64_t started = 0;  ///< By the worker's clock.
    std::int64_t duration = 0;
    std::int64_t ended = 0;
    bool is_task = false;  ///< It waits until it runs, and has no transfers of its own.
  };

  /// How far a worker's row has been written.
  struct Row {
    std::optional<std::int64_t> offset;  ///< From the worker's clock to this one.
    std::int64_t end = 0;
    std::int64_t reply_seen = 0;  ///< The last call's transfer back, which the next may cut short.
  };

  void add(const Record& record) RFAAS_EXCLUDES(mutex_);
  void serve() RFAAS_EXCLUDES(mutex_);
  void write_call(const Record& record);

  /// Returns when the call stopped waiting.
  std::int64_t write_run(const Record& record, std::string_view name, std::string_view arguments);
  void write_slice(unsigned worker, std::string_view name, std::string_view kind,
                   std::int64_t until, std::string_view arguments);
  void write_transfer(unsigned worker, std::int64_t until);

  /// Viewers take a row for a thread, whose number is unique and is no process's.
  [[nodiscard]] unsigned row_of(unsigned worker) const {
    return group_ % 20'000 * 100'000 + worker;
  }

  TraceFile& file_;
  unsigned group_;
  Log log_;
  std::unordered_map<const Call*, Record> pending_;  // The engine's.

  base::Mutex mutex_;
  std::condition_variable_any changed_;
  std::vector<Record> ended_ RFAAS_GUARDED_BY(mutex_);
  std::string names_ RFAAS_GUARDED_BY(mutex_);
  std::uint64_t left_out_ RFAAS_GUARDED_BY(mutex_) = 0;
  bool closing_ RFAAS_GUARDED_BY(mutex_) = false;

  // The writing thread's.
  std::map<unsigned, Row> rows_;
  std::unordered_map<const Callee*, std::string> quoted_names_;
  std::uint64_t calls_ = 0;
  std::string events_;
  std::thread thread_;
};

}  // namespace rfaas::detail
