#pragma once

#include "base/os/clock.hpp"
#include "rfaaslib/leases/post_mortem.hpp"

/// What is done about executors that fail. It is plain logic: events and the time come in, and
/// actions come out.
namespace rfaas::detail {

/// Takes one executor from the first sign of trouble until each of its calls has ended or moved.
class ExecutorRecovery {
 public:
  enum class Phase : std::uint8_t {
    Starting,
    Serving,
    Stopping,      ///< It gets no more calls, and may still touch their memory.
    Disconnected,  ///< It cannot. Its calls wait to hear what happened.
    Ended
  };

  enum class Action : std::uint8_t {
    None,
    Stop,        ///< Pause its workers, and ask its node to kill it.
    Kill,        ///< Kill it from here, and tell `on_kill` how that went.
    Disconnect,  ///< Close its connections, and call `on_disconnected` once they all are.
    Resolve      ///< End or move its calls as the post-mortem says.
  };

  /// An executor that shares memory can write to its calls' outputs for as long as it lives.
  ExecutorRecovery(std::string node, bool shares_memory, base::Clock::duration peer_timeout);

  void on_open() { phase_ = Phase::Serving; }
  void on_connection_failed(std::string reason);
  void on_call_aborted();

  /// It will be asked where its overdue calls are, which they wait for this long at most.
  void expect_backtraces() { expects_backtraces_ = true; }
  [[nodiscard]] std::chrono::milliseconds backtrace_timeout() const;

  void on_report(wire::ExecutorEnded report) { post_mortem_.report = std::move(report); }
  void on_node_lost(const Error& error) { post_mortem_.node_lost = error; }
  void on_kill(bool succeeded) { killed_ = succeeded; }
  void on_process_gone() { process_gone_ = true; }
  void on_disconnected() { phase_ = Phase::Disconnected; }

  /// Its lease is being released. After `on_goodbye` it has no calls, and ends by itself.
  void on_release(const Error& reason) { post_mortem_.released = reason; }
  void on_goodbye() { phase_ = Phase::Ended; }

  /// The node has said all that it is going to.
  void stop_waiting() { node_deadline_ = base::Deadline{}; }

  /// What to do now. After `None`, ask again upon an event or at `next_check`.
  Action next(base::Deadline now);
  [[nodiscard]] base::Deadline next_check(base::Deadline now) const;

  [[nodiscard]] Phase phase() const { return phase_; }
  [[nodiscard]] bool awaits_process() const { return phase_ == Phase::Stopping && kill_deadline_; }
  [[nodiscard]] const PostMortem& post_mortem() const { return post_mortem_; }

 private:
  [[nodiscard]] bool has_heard_all(base::Deadline now) const;
  [[nodiscard]] bool is_harmless(base::Deadline now) const;

  PostMortem post_mortem_;
  Phase phase_ = Phase::Starting;
  bool shares_memory_;
  bool call_aborted_ = false;
  bool expects_backtraces_ = false;
  bool killed_ = false;
  bool process_gone_ = false;
  base::Clock::duration peer_timeout_;
  std::optional<base::Deadline> node_deadline_;
  base::Deadline backtrace_deadline_{};
  std::optional<base::Deadline> kill_deadline_;
};

/// When to try something again. The pauses grow.
class RetryTimer {
 public:
  [[nodiscard]] bool is_first_try() const { return pause_ == pause_.zero(); }
  [[nodiscard]] base::Deadline due() const { return due_; }
  void put_off(base::Deadline now);

 private:
  base::Clock::duration pause_{};
  base::Deadline due_{};
};

/// Whether and when the executor for some workers is started again. Only the library's own failures
/// lead to giving up: a shortage may pass.
class RestartPolicy {
 public:
  static constexpr unsigned most_failed_starts = 3;

  enum class Verdict : std::uint8_t {
    TryAgain,      ///< At `due`. Calls wait.
    RefuseForNow,  ///< The same, but calls end with the error until a start succeeds.
    GiveUp
  };

  /// `crashed_at_start` if it crashed soon after loading, with no call to blame.
  Verdict on_ended(bool crashed_at_start);
  Verdict on_failed_start(ErrorCode code, base::Deadline now);
  void on_started();

  [[nodiscard]] bool has_given_up() const { return library_failures_ >= most_failed_starts; }
  [[nodiscard]] base::Deadline due() const { return retry_.due(); }

 private:
  unsigned library_failures_ = 0;  // In a row.
  unsigned other_failures_ = 0;
  bool end_is_counted_ = false;
  RetryTimer retry_;
};

}  // namespace rfaas::detail
