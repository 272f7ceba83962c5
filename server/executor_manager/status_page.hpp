#pragma once

#include <optional>

#include "base/os/descriptor.hpp"
#include "common/wire/node_messages.hpp"
#include "server/executor_manager/activity.hpp"

namespace rfaas::node {

/// What an executor said as it died.
struct CrashReport {
  wire::Fault fault = wire::Fault::None;
  std::optional<std::uint32_t> culprit{};
  std::uint64_t culprit_call = 0;
  int signal = 0;
  std::vector<std::uint64_t> progress{};  ///< Of each worker.
  std::vector<wire::Backtrace> backtraces{};
  std::vector<wire::TaskProgress> tasks{};
};

/// The memory in which an executor counts its calls and records its faults. A function can write
/// anything there, so it is copied out and checked, and never mapped.
class StatusPage {
 public:
  explicit StatusPage(std::uint32_t max_workers);

  [[nodiscard]] int descriptor() const { return file_.get(); }
  [[nodiscard]] CrashReport crash_report(std::uint32_t workers) const;
  void add_counters(std::uint32_t workers, wire::UsageFigures& usage) const;

  /// Empty if the page cannot be read.
  [[nodiscard]] std::vector<WorkerCounts> read_workers(std::uint32_t workers) const;

 private:
  base::Descriptor file_;
};

}  // namespace rfaas::node
