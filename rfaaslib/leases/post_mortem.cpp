#include "rfaaslib/leases/post_mortem.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <csignal>

#include "base/text.hpp"

namespace rfaas::detail {
namespace {

using base::printable;
using wire::ExitReason;

constexpr std::uint8_t most_suspect_moves = 8;

std::string last_words(const wire::ExecutorEnded& report) {
  const std::string text = base::prefix_lines(report.last_output, "\n  ");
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

WorkerPosition PostMortem::position(std::uint32_t place) const {
  if (!report || place >= report->progress.size()) return {};
  const wire::Progress progress{report->progress[place]};
  const auto found = std::ranges::find(report->backtraces, place, &wire::Backtrace::worker);
  if (found == report->backtraces.end() || !progress.is_running()) return {};
  return {progress.call(), indented(*found)};
}

/// A thread that a function started, or _exit, leaves none on record. If just one call was running
/// then, it is taken for the cause.
std::optional<PostMortem::Culprit> PostMortem::culprit() const {
  if (!own_fault()) return std::nullopt;
  if (report->culprit) return Culprit{*report->culprit, report->culprit_call, true};
  std::optional<Culprit> found;
  for (std::uint32_t place = 0; place < report->progress.size(); ++place) {
    const wire::Progress progress{report->progress[place]};
    if (!progress.is_running() && task_progress(place).value_or(wire::TaskProgress{}).running == 0)
      continue;
    if (found) return std::nullopt;
    found = {place, progress.is_running() ? progress.call() : 0, false};
  }
  return found;
}

/// The backtrace of a crash, and what the executor last printed.
std::string PostMortem::evidence() const {
  if (!report) return {};
  const bool has_backtrace = own_fault() && !report->backtraces.empty();
  return (has_backtrace ? indented(report->backtraces[0]) : "") + last_words(*report);
}

Loss PostMortem::judge(const Call& call, std::uint32_t place, std::uint64_t answered) const {
  using enum Loss::Kind;
  if (released) return {Final, released};
  const std::uint64_t number = call.state.number;
  const std::optional<Culprit> blamed = culprit();
  const bool is_culprit = blamed && blamed->place == place && blamed->call == number;

  // A function can write over its worker's record, so one that contradicts the replies is no proof.
  const bool is_reported = report && place < report->progress.size();
  const wire::Progress progress{is_reported ? report->progress[place] : 0};
  const bool is_proof = is_reported && progress.call() >= answered;

  if (is_proof && progress.call() < number && !is_culprit) {
    // Such moves are counted: a call that crashes every executor as it arrives would otherwise move
    // for ever.
    const bool was_next = number == progress.call() + 1 && !progress.is_running();
    if (!was_next || blames_other(is_culprit)) return {NotStarted};
    if (call.state.suspect_moves < most_suspect_moves) return {NextToStart};
  }

  return judge_started(
      call.callee->name, is_culprit,
      is_proof && progress.call() >= number && progress.word != wire::Progress::running(number));
}

std::optional<wire::TaskProgress> PostMortem::task_progress(std::uint32_t place) const {
  return report && place < report->tasks.size() ? std::optional(report->tasks[place])
                                                : std::nullopt;
}

Loss PostMortem::judge_task(std::uint32_t place, const std::string& name, bool was_running) const {
  if (released) return {Loss::Kind::Final, released};
  const std::optional<Culprit> blamed = culprit();
  return judge_started(name, was_running && blamed && blamed->place == place && blamed->call == 0,
                       task_progress(place) && !was_running);
}

bool PostMortem::blames_other(bool is_culprit) const {
  const std::optional<Culprit> blamed = culprit();
  return own_fault() ? blamed && blamed->is_proven && !is_culprit : stopped_for_a_call;
}

Loss PostMortem::judge_started(const std::string& name, bool is_culprit, bool had_finished) const {
  using enum Loss::Kind;
  const std::string function = "function " + printable(name);
  const std::string output = evidence();
  if (is_culprit) {
    const bool overrun = report->reason == ExitReason::OutputOverrun;
    return {Suspect, Error(ErrorCode::FunctionCrashed,
                           fmt::format("{} {} on node {}: {}{}", function,
                                       overrun ? "wrote past the end of its output" : "crashed",
                                       printable(node), printable(report->cause), output))};
  }
  const std::string text = fmt::format("{} did not finish: {}{}", function, summary(), output);
  if (report && report->reason == ExitReason::OutOfMemory && !had_finished) {
    return {Final, Error(ErrorCode::OutOfMemory, text)};
  }
  return {blames_other(is_culprit) || (had_finished && culprit()) ? Bystander : Suspect,
          Error(ErrorCode::ExecutorLost, text)};
}

}  // namespace rfaas::detail
