#include "rfaaslib/leases/post_mortem.hpp"

#include <fmt/core.h>

#include <csignal>

#include "rdmalib/os/text.hpp"
#include "rfaaslib/leases/session.hpp"

namespace rfaas::detail {
namespace {

using rdmalib::printable;
using wire::ExitReason;

std::string last_words(const wire::ExecutorEnded& report) {
  std::string text;
  for (std::string_view left = report.last_output; !left.empty();) {
    const std::string_view line = left.substr(0, left.find('\n'));
    left.remove_prefix(std::min(line.size() + 1, left.size()));
    text += "\n  " + printable(line);
  }
  return text.empty() ? text : "\nThe last lines of its stderr:" + text;
}

}  // namespace

bool PostMortem::own_fault() const {
  return report && (report->reason == ExitReason::OutputOverrun ||
                    (report->reason == ExitReason::Crashed && report->signal != SIGKILL));
}

std::string PostMortem::summary() const {
  const std::string executor = "the executor on node " + printable(node);
  if (own_fault()) return fmt::format("{} crashed: {}", executor, printable(report->cause));
  if (stopped_for_a_call)
    return executor + " was stopped for a call that timed out or was cancelled";
  if (report && (report->reason != ExitReason::Stopped || !connection_lost)) {
    const char* what = "was ended";
    if (report->reason == ExitReason::OutOfMemory) what = "ran out of memory";
    if (report->reason == ExitReason::Silent) what = "stopped answering";
    if (report->reason == ExitReason::Evicted) what = "was evicted";
    return fmt::format("{} {}: {}", executor, what, printable(report->cause));
  }
  if (node_lost && node_lost->code() == ErrorCode::AccessDenied) {
    return fmt::format("node {} ended the lease: {}", printable(node), node_lost->what());
  }
  if (node_lost) return fmt::format("node {} was lost: {}", printable(node), node_lost->what());
  return fmt::format("the connection to {} failed: {}", executor, connection_lost.value_or(""));
}

Error PostMortem::explain(const Victim& victim) const {
  if (released) return lease_released();
  const std::string function = "function " + printable(victim.function);
  const std::string output = report ? last_words(*report) : "";
  if (own_fault()) {
    // A thread that the function started, or _exit, leaves no culprit on record.
    const bool culprit =
        report->culprit ? *report->culprit == victim.worker && report->culprit_call == victim.call
                        : victim.oldest && victim.alone;
    if (culprit) {
      const bool overrun = report->reason == ExitReason::OutputOverrun;
      return {ErrorCode::FunctionCrashed,
              fmt::format("{} {} on node {}: {}{}", function,
                          overrun ? "wrote past the end of its output" : "crashed", printable(node),
                          printable(report->cause), output)};
    }
  }
  const bool no_memory = report && report->reason == ExitReason::OutOfMemory && victim.oldest;
  return {no_memory ? ErrorCode::OutOfMemory : ErrorCode::ExecutorLost,
          fmt::format("{} did not finish: {}{}", function, summary(), output)};
}

}  // namespace rfaas::detail
