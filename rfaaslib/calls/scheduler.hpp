#pragma once

#include <algorithm>
#include <array>
#include <bitset>
#include <functional>
#include <memory>
#include <optional>
#include <vector>

#include <boost/intrusive/set.hpp>

#include "common/wire/records.hpp"
#include "rfaaslib/calls/backlog.hpp"

namespace rfaas::detail {

/// What became of a call whose executor has ended.
struct Loss {
  enum class Kind : std::uint8_t {
    NotStarted,   ///< That is proven, so it moves for free.
    NextToStart,  ///< The same, but nothing else was running, so the move is counted.
    Bystander,    ///< Another call is to blame, so running it again costs none of its retries.
    Suspect,      ///< It may be to blame.
    Final         ///< To run it again would not help.
  };
  Kind kind = Kind::Suspect;
  std::optional<Error> error{};  ///< What it ends with if it does not run again.

  [[nodiscard]] bool has_started() const { return kind > Kind::NextToStart; }
};

/// Where a worker was when its executor was stopped.
struct WorkerPosition {
  std::uint64_t call = 0;  ///< The number of the call that it was running.
  std::string backtrace{};
};

/// How long a call or a task that is to be ended waits for proof that it has not started.
inline base::Clock::duration proof_timeout_for(std::chrono::milliseconds peer_timeout) {
  return std::clamp<base::Clock::duration>(peer_timeout / 10, std::chrono::seconds(1),
                                           std::chrono::seconds(5));
}

/// Decides which worker gets which call, and what a deadline, a cancellation or a lost executor
/// does to it. It is plain logic: sockets, clocks and threads are its driver's. Not thread-safe.
class Scheduler {
 public:
  /// Carries out the decisions. None of its functions calls the scheduler back.
  class Driver {
   public:
    enum class Offer : std::uint8_t {
      Sent,       ///< The call has its number on that worker.
      Preparing,  ///< Its payload needs work first. `prepared` follows.
      Refused     ///< The worker takes nothing now. `unblock` follows, or the executor's end.
    };

    virtual base::Deadline now() = 0;
    virtual Offer offer(unsigned worker, Call& call) = 0;

    /// True if the work had not begun. Otherwise it is cut short, and `prepared` follows.
    virtual bool cancel_preparation(Call& call) = 0;

    /// Asks the worker to skip those of these calls that it has not started. `withdrawn` may
    /// follow.
    virtual void withdraw(unsigned worker, std::uint64_t first, std::uint64_t last) = 0;

    /// Lets go of a call that the worker will skip. False if its reply must be awaited.
    virtual bool forget(Call& call) = 0;

    /// Nothing else ends a call that has started. `disconnected` follows.
    virtual void stop_executor(unsigned worker) = 0;

    /// The call has its result or its error, and the scheduler is done with it.
    virtual void end(Call& call) = 0;

   protected:
    Driver() = default;
    Driver(const Driver&) = default;
    Driver& operator=(const Driver&) = default;
    ~Driver() = default;
  };

  /// An aborted call waits this long for proof that it has not started, or a tenth of it if no
  /// other call was ahead of it. Then its executor is stopped.
  Scheduler(Driver& driver, base::Clock::duration proof_timeout);

  // --- Calls.

  /// A worker that it names is one of the lease's.
  void submit(Call& call);

  /// For a call that was sent to an idle worker directly, bypassing the scheduler.
  void adopt(unsigned worker, Call& call);

  /// Ends the call with Timeout or Cancelled, or begins to.
  void abort(Call& call, ErrorCode reason);

  /// Cancels the call unless it has started. If its caller is held, that caller's other unstarted
  /// calls are taken back.
  void abandon(Call& call);

  /// Sends none of a caller's calls until that time, or until a call that may be behind them turns
  /// out to be wanted. A hold takes at most a quarter of the time that any call has left.
  void hold(std::uint8_t caller, base::Deadline until);
  void resume(const Call& wanted) {
    if (held_ != 0) release_held(wanted.names_worker() ? held_ : only(wanted.settings.caller));
  }

  // --- Fences, which keep a worker's named calls in order with the tasks that name it.

  /// The calls that name the worker from now on wait until the fence is lifted. With no such call
  /// since the last fence, that one is returned again.
  std::uint64_t add_fence(unsigned index);

  /// `unblock` must follow.
  void remove_fence(unsigned index, std::uint64_t fence) {
    std::erase(workers_[index]->fences, fence);
  }

  /// Whether the calls that named the worker before the fence have all ended.
  [[nodiscard]] bool has_reached(unsigned index, std::uint64_t fence) const;

  // --- What the driver has learnt.

  /// The call has its result or its error. `unblock` must follow one or more of these.
  void replied(Call& call) {
    remove_in_flight(call);
    driver_.end(call);
  }
  void skipped(Call& call);
  void withdrawn(unsigned index, const wire::Withdrawal& answer);
  void prepared(Call& call);

  /// The worker may take calls again.
  void unblock(unsigned index);

  /// Aborts the calls that are overdue.
  void expire();

  // --- Workers, whose executors come and go.

  /// Makes sure that there are so many. New ones have no executor, and are not yet the lease's.
  void reserve(unsigned workers);

  /// Workers beyond these take only the calls that already name them.
  void resize(unsigned workers);

  /// It has an executor, or will soon if not `open`, and refuses calls no longer.
  void attach(unsigned index, bool open);

  struct StateFlags {
    bool is_lost = false;       ///< Calls that need its state fail when their turn comes.
    bool is_restoring = false;  ///< It takes only the calls that restore it.
  };

  /// `unblock` or `attach` must follow the end of restoring.
  void set_state(unsigned index, StateFlags state);

  /// It gets no more calls until the next `attach`.
  void pause(unsigned index);

  /// Its executor can touch no call's memory any more. Aborted calls end now, the rest in
  /// `resolve`.
  void disconnected(unsigned index, const WorkerPosition& where = {});
  void resolve(unsigned index, const std::function<Loss(const Call&)>& judge);

  /// Until the next `attach`, calls that wait for it end with this error. So do those that wait for
  /// any worker, once all of the lease's refuse.
  void refuse(unsigned index, const Error& error);

  // --- Questions.

  [[nodiscard]] unsigned size() const { return size_; }

  /// When `expire` is due.
  [[nodiscard]] base::Deadline next_expiry() const { return next_expiry_; }

  /// Whether any call waits in the client, or would have to because a worker is being restored.
  [[nodiscard]] bool has_waiting() const { return waiting_ != 0; }

  /// Whether the worker is open and has nothing to do.
  [[nodiscard]] bool is_idle(unsigned worker) const {
    return workers_[worker]->load == Load::Idle && workers_[worker]->fences.empty();
  }
  [[nodiscard]] bool is_open(unsigned worker) const {
    return workers_[worker]->link == ConnectionState::Open;
  }
  [[nodiscard]] const std::optional<Error>& refusal(unsigned worker) const {
    return workers_[worker]->refusal;
  }
  [[nodiscard]] bool has_slow_call(unsigned worker) const { return workers_[worker]->slow != 0; }
  [[nodiscard]] bool has_idle_worker() const { return !by_load_[0].empty(); }
  [[nodiscard]] const CallList& in_flight(unsigned worker) const {
    return workers_[worker]->in_flight;
  }
  [[nodiscard]] bool has_calls(unsigned index) const;

 private:
  /// How fit a worker is for a call that names none. Less is better.
  enum class Load : std::uint8_t { Idle, Brief, OneSlow, ManySlow, Unavailable };
  enum class ConnectionState : std::uint8_t { Open, Paused, Stopping, Closed };

  struct ScheduledWorker : boost::intrusive::list_base_hook<UncheckedLink> {
    unsigned index = 0;
    unsigned slow = 0;  ///< Calls in flight that are not known to be brief.
    ConnectionState link = ConnectionState::Closed;
    Load load = Load::Unavailable;
    bool blocked = false;    ///< It has refused an offer.
    bool recalling = false;  ///< It has been asked to skip calls that are to keep their order.
    bool preparing = false;  ///< The first of the calls that name it is Preparing.
    StateFlags state;
    CallList in_flight;
    CallList queue;                   ///< The calls that name it.
    CallList restoring_queue;         ///< Those of them that restore state, and go first.
    std::uint64_t recalled_from = 0;  ///< These two are 0 once the recall has been answered.
    std::uint64_t recalled_to = 0;
    std::bitset<rdmalib::ring_slots> unreturned;  ///< Recalled calls that await their replies.
    std::optional<Error> refusal;
    std::vector<std::uint64_t> fences;  ///< Each is the sequence of the last call before it.
    std::uint64_t last_named = 0;       ///< The sequence of the latest call that names it.

    [[nodiscard]] bool can_send() const {
      return link == ConnectionState::Open && !blocked && !recalling;
    }
    [[nodiscard]] bool takes_calls() const { return can_send() && !state.is_restoring; }
    CallList& queue_of(const Call& call) {
      return call.settings.restores ? restoring_queue : queue;
    }
  };

  struct EarlierDeadline {
    bool operator()(const Call& left, const Call& right) const {
      return left.settings.deadline < right.settings.deadline;
    }
  };
  using WorkerList =
      boost::intrusive::list<ScheduledWorker, boost::intrusive::constant_time_size<false>>;
  using Deadlines = boost::intrusive::multiset<
      Call, boost::intrusive::member_hook<Call, decltype(Call::by_deadline), &Call::by_deadline>,
      boost::intrusive::compare<EarlierDeadline>, boost::intrusive::constant_time_size<false>>;

  // Sending, in scheduler.cpp.
  void update_load(ScheduledWorker& worker);
  ScheduledWorker* free_worker(const Call& call);
  bool offer(ScheduledWorker& worker, Call& call);
  void add_in_flight(ScheduledWorker& worker, Call& call);
  void remove_in_flight(Call& call) {
    ScheduledWorker& worker = *workers_[call.state.worker];
    if (call.settings.map_timeout != nullptr) [[unlikely]] {
      start_next_in_map(worker, call);
    }
    worker.in_flight.erase(CallList::s_iterator_to(call));
    worker.slow -= call.state.slow ? 1 : 0;
  }
  void start_next_in_map(ScheduledWorker& worker, Call& call);
  void enqueue(Call& call, bool again);
  void add_waiting(Call& call);
  void remove_waiting(Call& call);
  void dequeue(Call& call);
  void dispatch_queued(ScheduledWorker& worker, Call& call);
  void dispatch(ScheduledWorker& worker);
  void dispatch_backlog();
  void release_held(Callers callers);
  void set_deadline(Call& call, base::Deadline deadline);
  void fail(Call& call, Error error);
  [[nodiscard]] const Error* refusal_for(const Call& call) const;

  // Aborting and losing, in scheduler_aborts.cpp.
  void end_aborted(Call& call, bool started);
  void recall(ScheduledWorker& worker, std::uint8_t caller);
  void take_back(ScheduledWorker& worker, Call& call);
  void requeue_withdrawn(ScheduledWorker& worker);
  void stop(ScheduledWorker& worker);
  void expire_waiting(base::Deadline now);
  void expire_in_flight(ScheduledWorker& worker, base::Deadline now);

  Driver& driver_;
  std::vector<std::unique_ptr<ScheduledWorker>> workers_;
  std::uint64_t submitted_ = 0;
  unsigned size_ = 0;
  unsigned serving_ = 0;     // The lease's workers that do not refuse calls.
  std::size_t waiting_ = 0;  // Calls that are Queued or Preparing, and restoring workers.
  Callers preparing_ = 0;    // Whose first call for any worker is Preparing.
  Callers held_ = 0;
  base::Deadline next_expiry_ = base::never;
  base::Clock::duration proof_timeout_;
  std::array<WorkerList, static_cast<std::size_t>(Load::Unavailable)> by_load_;
  Deadlines deadlines_;  // Of the calls that wait. Those in flight are few, and are searched.
  Backlog backlog_;
  std::array<base::Deadline, Caller::max_ids> held_until_{};
};

}  // namespace rfaas::detail
