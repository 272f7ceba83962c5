#include "server/executor_manager/status_page.hpp"

#include <unistd.h>

#include <csignal>
#include <limits>

#include "base/os/mapping.hpp"

namespace rfaas::node {
namespace {

constexpr std::size_t offset_of_worker(std::uint32_t worker) {
  return sizeof(wire::ExecutorStatus) + worker * sizeof(wire::WorkerStatus);
}

/// Stops at the largest signed number, which is what a database can store.
template <class Count>
Count saturating_sum(Count sum, std::uint64_t more) {
  constexpr std::uint64_t largest = std::numeric_limits<std::int64_t>::max();
  return static_cast<Count>(
      std::min(static_cast<std::uint64_t>(sum) + std::min(more, largest), largest));
}

/// The counters of different cores may disagree a little, so `ticks` can be negative.
std::chrono::nanoseconds time_of(std::int64_t ticks, double tick_ns) {
  const double time = static_cast<double>(ticks) * tick_ns;
  if (!(time > 0)) return {};  // NaN too.
  return std::chrono::nanoseconds(static_cast<std::int64_t>(std::min(time, 0x1p62)));
}

void add_time(std::chrono::nanoseconds& time, std::chrono::nanoseconds more) {
  time = std::chrono::nanoseconds(
      saturating_sum(time.count(), static_cast<std::uint64_t>(more.count())));
}

}  // namespace

StatusPage::StatusPage(std::uint32_t max_workers)
    : file_(base::sealed_memory_file("rfaas-status", offset_of_worker(max_workers))) {}

CrashReport StatusPage::crash_report(std::uint32_t workers) const {
  wire::ExecutorStatus status{};
  if (::pread(file_.get(), &status, sizeof status, 0) < 0) return {};
  CrashReport words{status.fault};
  if (status.culprit > 0 && status.culprit <= workers) {
    words.culprit = status.culprit - 1;
    words.culprit_call = status.culprit_call;
  }
  if (status.signal < NSIG) words.signal = static_cast<int>(status.signal);
  for (const auto& worker : read_workers(workers)) {
    words.progress.push_back(worker.progress.word);
    words.tasks.push_back(worker.tasks);
  }
  for (const wire::BacktraceSlot& slot : status.backtraces) {
    if (slot.size == 0 || slot.size > slot.text.size() || slot.worker > workers) continue;
    words.backtraces.push_back({slot.worker > 0 ? std::optional(slot.worker - 1) : std::nullopt,
                                {slot.text.data(), slot.size}});
  }
  return words;
}

std::vector<WorkerCounts> StatusPage::read_workers(std::uint32_t workers) const {
  std::vector<wire::WorkerStatus> all(workers);
  const auto size = static_cast<ssize_t>(std::span(all).size_bytes());
  if (::pread(file_.get(), all.data(), std::span(all).size_bytes(), offset_of_worker(0)) != size) {
    return {};
  }
  std::vector<WorkerCounts> counts;
  counts.reserve(workers);
  for (const wire::WorkerStatus& worker : all) {
    counts.push_back({worker.calls,
                      time_of(worker.function_ticks, worker.tick_ns),
                      time_of(worker.hot_polling_ticks, worker.tick_ns),
                      {worker.progress},
                      {worker.tasks_started, worker.highest_task, worker.running_task}});
  }
  return counts;
}

void StatusPage::add_counters(std::uint32_t workers, wire::UsageFigures& usage) const {
  for (const WorkerCounts& worker : read_workers(workers)) {
    usage.calls = saturating_sum(usage.calls, worker.calls);
    add_time(usage.function_time, worker.function_time);
    add_time(usage.hot_polling_time, worker.hot_polling_time);
  }
}

}  // namespace rfaas::node
