#include "rfaaslib/leases/recovery.hpp"

#include <algorithm>
#include <utility>

namespace rfaas::detail {
namespace {

using namespace std::chrono_literals;
using base::Deadline;

/// A process that takes longer to die is stuck in the kernel, and will run no code of its own
/// again.
constexpr base::Clock::duration time_to_die = 1s;

}  // namespace

ExecutorRecovery::ExecutorRecovery(std::string node, bool shares_memory,
                                   base::Clock::duration peer_timeout)
    : shares_memory_(shares_memory), peer_timeout_(peer_timeout) {
  post_mortem_.node = std::move(node);
}

void ExecutorRecovery::on_connection_failed(std::string reason) {
  if (phase_ == Phase::Serving) post_mortem_.connection_lost = std::move(reason);
}

void ExecutorRecovery::on_call_aborted() {
  call_aborted_ = true;
  if (phase_ == Phase::Serving) post_mortem_.stopped_for_a_call = true;
}

std::chrono::milliseconds ExecutorRecovery::backtrace_timeout() const {
  return std::clamp(std::chrono::floor<std::chrono::milliseconds>(peer_timeout_ / 50), 200ms,
                    2000ms);
}

bool ExecutorRecovery::has_heard_all(Deadline now) const {
  return post_mortem_.report || post_mortem_.node_lost ||
         now >= node_deadline_.value_or(base::never);
}

/// Whether closing its connections is enough to keep it from this process's memory. Another user's
/// executor is not ours to kill, but it ends with a manager that has died.
bool ExecutorRecovery::is_harmless(Deadline now) const {
  if (!shares_memory_ || post_mortem_.report || process_gone_) return true;
  return now >= kill_deadline_.value_or(base::never) && (killed_ || has_heard_all(now));
}

ExecutorRecovery::Action ExecutorRecovery::next(Deadline now) {
  switch (phase_) {
    case Phase::Serving:
      if (!has_heard_all(now) && !call_aborted_ && !post_mortem_.connection_lost &&
          !post_mortem_.released) {
        break;
      }
      phase_ = Phase::Stopping;
      node_deadline_ = node_deadline_.value_or(now + peer_timeout_);
      if (expects_backtraces_) backtrace_deadline_ = now + backtrace_timeout() * 5 / 4;
      return Action::Stop;
    case Phase::Stopping:
      // A failed connection waits for the node to tell the cause. A deadline does not.
      if ((!call_aborted_ || now < backtrace_deadline_) && !has_heard_all(now)) break;
      if (is_harmless(now)) return Action::Disconnect;
      if (kill_deadline_) break;
      kill_deadline_ = now + time_to_die;
      return Action::Kill;
    case Phase::Disconnected:
      // Only the node's report can prove that a call had not started.
      if (!has_heard_all(now)) break;
      phase_ = Phase::Ended;
      return Action::Resolve;
    case Phase::Starting:
    case Phase::Ended:
      break;
  }
  return Action::None;
}

Deadline ExecutorRecovery::next_check(Deadline now) const {
  if (phase_ != Phase::Stopping && phase_ != Phase::Disconnected) return base::never;
  if (now < backtrace_deadline_) return std::min(backtrace_deadline_, *node_deadline_);
  if (!awaits_process()) return *node_deadline_;
  return now + (now < *kill_deadline_ ? 1ms : 20ms);
}

void RetryTimer::put_off(Deadline now) {
  pause_ = std::clamp<base::Clock::duration>(2 * pause_, 50ms, 5s);
  due_ = now + pause_;
}

RestartPolicy::Verdict RestartPolicy::on_ended(bool crashed_at_start) {
  if (!std::exchange(end_is_counted_, true)) {
    library_failures_ = crashed_at_start ? library_failures_ + 1 : 0;
  }
  return has_given_up() ? Verdict::GiveUp : Verdict::TryAgain;
}

RestartPolicy::Verdict RestartPolicy::on_failed_start(ErrorCode code, Deadline now) {
  if (code == ErrorCode::LibraryNotLoadable) {
    ++library_failures_;
    return has_given_up() ? Verdict::GiveUp : Verdict::TryAgain;
  }
  retry_.put_off(now);
  return ++other_failures_ == most_failed_starts ? Verdict::RefuseForNow : Verdict::TryAgain;
}

void RestartPolicy::on_started() {
  other_failures_ = 0;
  end_is_counted_ = false;
  retry_ = {};
}

}  // namespace rfaas::detail
