#pragma once

#include <deque>
#include <memory>
#include <string>

#include "rdmalib/transport/transport.hpp"
#include "rfaas/lease.hpp"
#include "rfaaslib/calls/completions.hpp"
#include "rfaaslib/calls/copy_queue.hpp"
#include "rfaaslib/calls/core_map.hpp"
#include "rfaaslib/calls/failure_tally.hpp"
#include "rfaaslib/calls/lane.hpp"
#include "rfaaslib/calls/scheduler.hpp"
#include "rfaaslib/trace/trace.hpp"

namespace rfaas::detail {

/// What the engine needs of an executor beside its workers' connections. Each of these runs under
/// the engine's lock, and so only forwards the request.
class ExecutorControl {
 public:
  virtual ~ExecutorControl() = default;
  virtual void on_connection_failed(std::string reason) = 0;
  virtual void withdraw(const wire::Withdrawal& calls) = 0;

  /// A call that has started has timed out or been cancelled.
  virtual void stop_for_a_call() = 0;
};

/// How a worker is reached.
struct WorkerRoute {
  Transport transport = Transport::Auto;
  std::string node{};
  std::shared_ptr<ExecutorControl> executor{};
  std::uint32_t place = 0;   ///< In its executor.
  bool may_migrate = false;  ///< It spins on this host, and is not bound to a core.

  // For further connections to it.
  rdmalib::TransportKind kind{};
  std::string node_address{};
  bool is_on_this_host = false;
  std::optional<rdmalib::CardPair> cards{};
  rdmalib::TransportOptions options{};  ///< The client's.
};

/// What has become of the state that functions keep on a worker.
enum class WorkerState : std::uint8_t {
  Intact,
  Restoring,  ///< Only the calls of Lease::on_worker_start's callback may reach it.
  Lost        ///< Calls with `needs_state` fail.
};

/// One worker of a lease, as the client sees it. Whoever sends it a function with state, or a call
/// with `needs_state`, calls `note_state`, so that its next start is logged. Any thread may.
struct RemoteWorker {
  using Hook = boost::intrusive::list_member_hook<
      boost::intrusive::link_mode<boost::intrusive::auto_unlink>>;

  Lane lane;
  unsigned index = 0;
  bool usable = false;   ///< It has a connection, which has not failed.
  bool armed = false;    ///< The progress thread will hear of its next reply.
  bool stalls = false;   ///< It has a transfer that advances only while this end polls.
  bool is_held = false;  ///< The task graph has tasks or values there, so it is not idle.
  WorkerState state = WorkerState::Intact;
  Hook busy;
  Hook unarmed;
  Hook unflushed;
  wire::Blob link_order;  ///< An OpenLink that waits for room.
  WorkerRoute route;

  std::atomic<bool> holds_state{false};
  std::atomic<bool> has_lost_state{false};  ///< For direct calls, which cannot read `state`.
  bool has_started = false;
  bool must_restore = false;   ///< The callback has yet to begin for its latest start.
  unsigned interruptions = 0;  ///< Runs of the callback in a row under which it was lost.

  void note_state() {
    if (!holds_state.load(std::memory_order_relaxed))
      holds_state.store(true, std::memory_order_relaxed);
  }
};

/// Joins the scheduler to the lanes: it sends what the one decides, and tells it what the others
/// receive. It is all that the engine's lock guards. Nothing here waits, or copies a large payload.
class Dispatcher final : private Scheduler::Driver {
 public:
  /// Replies wake whoever waits on `epoll`, with the worker's index.
  Dispatcher(int epoll, base::Clock::duration proof_timeout);

  Scheduler& scheduler() { return scheduler_; }
  Completions& completions() { return completions_; }
  CopyQueue& copies() { return copies_; }
  FailureTally& failures() { return failures_; }

  /// Takes a new call, which may have failed already.
  void submit(Call& call) {
    if (trace_) [[unlikely]] {
      trace_->submitted(call);
    }
    if (call.error) [[unlikely]] {
      end(call);
    } else {
      scheduler_.submit(call);
    }
  }

  /// While there is a trace, no lane is left to direct calls. Returns the one that it had.
  std::unique_ptr<Trace> trace_into(std::unique_ptr<Trace> trace) {
    return std::exchange(trace_, std::move(trace));
  }

  [[nodiscard]] Trace* trace() const { return trace_.get(); }

  /// Of a call that `copies` has handed out.
  void end_copy(Call& call);

  /// For a call that has its result or its error, and is in no list.
  void end(Call& call) override;

  /// When this caller's latest series of dropped futures came to this lease.
  base::Clock::time_point& dropping_since(std::uint8_t caller) { return dropping_since_[caller]; }

  // --- Polling.

  /// Takes the replies of the call's worker, and unless that ends it, of a few others in turn.
  void poll(const Call* awaited);

  /// These two are for the progress thread, on which no caller runs.
  void poll_all();
  void on_readable(unsigned index);

  /// Whether some call would stand still if nobody polled.
  [[nodiscard]] bool needs_polling() const {
    return !unflushed_.empty() || (!unarmed_.empty() && (scheduler_.has_waiting() || stalls_ != 0));
  }

  /// Has replies wake the progress thread: all of them, or those that a sleeper depends on.
  void arm(bool all);

  /// Returns a descriptor that the call's reply will make readable, or -1 if the call is not in
  /// flight or other calls depend on replies too.
  int arm_for(const Call& call);

  /// Whether a worker that was last seen on this thread's CPU has work that is not brief.
  [[nodiscard]] bool has_slow_call_on_this_cpu() const;

  // --- Direct calls, which have borrowed a lane.

  void take_back(RemoteWorker& worker);

  /// The call is in flight. It comes with its reply, if that has been polled, or else perhaps with
  /// the reason why the connection failed. Without a record, the connection is given up.
  void adopt(RemoteWorker& worker, Call* call, base::Bytes reply, const char* failure);

  // --- Results that have outgrown the output of their TypedCall, which has ended.

  /// What the memory for it must be registered with. Null if the result has been lost.
  std::shared_ptr<rdmalib::Domain> domain_of_kept(const Call& call);

  /// Sends a Fetch whose payload is ready, ahead of all that waits. False if the result is lost.
  bool fetch_kept(const Call& call, Call& fetch);
  void drop_kept(const Call& call);

  /// For calls that nobody waits for: wakes this queue's reader whenever a worker keeps a result.
  void announce_kept_results(EndedCalls* queue) { kept_alarm_ = queue; }
  [[nodiscard]] std::vector<const Call*> kept_results() const;

  // --- Workers' state, in dispatcher_state.cpp.

  /// With a callback, every worker is to be restored now and after each start.
  void set_restorer(bool has_callback);

  /// A worker for which the callback is to run. If there is none, `restore_signal` becomes 0.
  std::optional<unsigned> begin_restoring();
  void end_restoring(unsigned index, bool succeeded);

  /// A futex that is 1 when the thread of the callback has something to look at.
  std::atomic<std::uint32_t>& restore_signal() { return restore_signal_; }
  void wake_restorer();

  // --- For the task graph.

  /// The lane has the answer, once it has been polled.
  void open_link(unsigned index, wire::Blob order);

  /// See Scheduler.
  std::uint64_t add_fence(unsigned index);
  void remove_fence(unsigned index, std::uint64_t fence);

  [[nodiscard]] unsigned workers_ever() const { return static_cast<unsigned>(workers_.size()); }

  // --- For the lease.

  /// The worker at this place, made if need be.
  RemoteWorker& worker(unsigned index);

  void resize(unsigned workers);

  /// Runs, under the engine's lock, whenever a worker's connection, state or refusal has changed.
  std::function<void()> on_workers_changed = [] {};

  /// With no connection, it only stops refusing calls. Returns whether state has been lost.
  bool attach(unsigned index, std::unique_ptr<rdmalib::Connection> connection, WorkerRoute route);

  void withdrawn(unsigned index, const wire::Withdrawal& answer);

  /// If the worker has no calls, has it refuse any with this error, and returns true.
  bool retire(unsigned index, const Error& error);

  /// The second is for all workers that there have ever been.
  void refuse(unsigned index, const Error& error);
  void refuse_all(const Error& error);

  /// Sends it no more calls, and says whether none is in flight.
  bool pause(unsigned index);

  /// Of a paused worker, after its last replies. Nothing while a direct call still has the lane.
  /// `disconnected` follows once the connection is destroyed, or idle for good.
  std::optional<std::unique_ptr<rdmalib::Connection>> take_connection(unsigned index, bool goodbye);
  void disconnected(unsigned index, const WorkerPosition& where = {});

 private:
  template <RemoteWorker::Hook RemoteWorker::* Member>
  using Workers = boost::intrusive::list<
      RemoteWorker, boost::intrusive::member_hook<RemoteWorker, RemoteWorker::Hook, Member>,
      boost::intrusive::constant_time_size<false>>;

  base::Deadline now() override { return base::Clock::now(); }
  Offer offer(unsigned index, Call& call) override;
  bool cancel_preparation(Call& call) override { return copies_.cancel(call); }
  void withdraw(unsigned index, std::uint64_t first, std::uint64_t last) override;
  bool forget(Call& call) override;
  void stop_executor(unsigned index) override;

  template <class Step>
  [[gnu::always_inline]] void use_connection(RemoteWorker& worker, Step step) {
    try {
      step();
    } catch (const std::exception& error) {
      fail(worker, error.what());
    }
  }
  void fail(RemoteWorker& worker, const char* reason);
  bool needs_preparing(RemoteWorker& worker, Call& call);
  void end_large(Call& call);
  void record_end(const Call& call);
  void note_sent(RemoteWorker& worker, const Call& call);
  void mark_busy(RemoteWorker& worker);
  void mark_idle(RemoteWorker& worker);
  void flush();
  void accept(RemoteWorker& worker, base::Bytes message);
  bool reap(RemoteWorker& worker);
  void send_link_order(RemoteWorker& worker);
  void after_replies(RemoteWorker& worker);
  void poll_as_caller(RemoteWorker& worker);
  void watch_descriptor(RemoteWorker& worker);
  RemoteWorker* worker_with_result_of(const Call& call);
  void set_state(RemoteWorker& worker, WorkerState state);
  bool on_started(RemoteWorker& worker);
  void on_resized(unsigned before, unsigned now);
  void request_restoring(RemoteWorker& worker);

  Scheduler scheduler_;
  Completions completions_;
  std::vector<std::unique_ptr<RemoteWorker>> workers_;
  Workers<&RemoteWorker::busy> busy_;        // With requests in flight.
  Workers<&RemoteWorker::unarmed> unarmed_;  // Those of them that are not armed.
  Workers<&RemoteWorker::unflushed> unflushed_;
  std::vector<RemoteWorker*> to_poll_;  // A copy of `busy_`, which replies change.
  unsigned stalls_ = 0;
  std::unique_ptr<Trace> trace_;
  FailureTally failures_;
  CopyQueue copies_;
  int epoll_;
  CoreMap cores_;
  std::array<base::Clock::time_point, Caller::max_ids> dropping_since_{};
  EndedCalls* kept_alarm_ = nullptr;
  bool has_restorer_ = false;
  std::atomic<std::uint32_t> restore_signal_{0};
};

}  // namespace rfaas::detail
