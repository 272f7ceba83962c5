#pragma once

#include <set>

#include "rfaaslib/graph/peer_links.hpp"

namespace rfaas::detail {

/// What is known of the tasks of a worker whose executor has ended.
struct TaskLoss {
  std::optional<wire::TaskProgress> progress{};  ///< If its node has reported it.

  /// For a task that may have started, by its function's name and whether it was the one running.
  std::function<Loss(const std::string&, bool)> judge{};
};

/// Decides where a lease's tasks run and how their values get there, frees what nothing needs, and
/// plans again after a loss. It writes records into links, and leaves polling, flushing, clocks and
/// threads to its driver. Not thread-safe.
///
/// A task is sent as soon as all its inputs have been, so the workers run ahead of the client.
/// Every failure is handled in one way, by a reset: every worker drops its tasks and says which
/// values it has, and all that is unfinished is planned again from there.
class Planner final : private link::ValueLink::Owner {
 public:
  /// None of its functions calls the planner back.
  class Driver {
   public:
    virtual base::Deadline now() = 0;

    /// Throws OutOfMemory.
    virtual std::shared_ptr<link::Block> allocate(std::size_t size) = 0;

    /// The worker has a link that needs a connection. `on_connected` follows, or its loss.
    virtual void connect(GraphWorker& worker) = 0;

    /// Nothing else ends a task that has started. Its loss follows.
    virtual void stop_executor(GraphWorker& worker) = 0;

    /// The worker is no longer held.
    virtual void vacated(GraphWorker& worker) = 0;
    virtual void remove_fence(unsigned worker, std::uint64_t sequence) = 0;

    /// Whether the engine has one there that may take long.
    virtual bool has_slow_call(unsigned worker) = 0;
    virtual void sent_stateful(unsigned worker) = 0;

    /// For a task that has failed, and in a traced lease for any. It comes with its worker's
    /// report, if there is one.
    virtual void ended(const Task& task, const wire::ReportRecord* report) = 0;

   protected:
    Driver() = default;
    Driver(const Driver&) = default;
    Driver& operator=(const Driver&) = default;
    ~Driver() = default;
  };

  Planner(Driver& driver, const LeaseOptions& options, std::chrono::milliseconds peer_timeout,
          bool is_traced);

  // --- Tasks. `advance` must follow any of these.

  /// Both give the task its id, and free it once nothing needs it. A task's inputs are in its
  /// edges. `put` throws Error if the client's values would exceed the lease's memory.
  Task& submit(Task::Owner owner);
  Task& put(link::Value value);
  void check_room_to_put(std::size_t size) const;

  /// For a task that is submitted after `close`.
  Task& refuse(Task::Owner owner, const Error& reason);

  /// Before `submit` of a task that names a worker: the engine's fence for it.
  void add_fence(Task& task, std::uint64_t sequence, bool is_reached);
  void fence_reached(GraphWorker& worker, Fence& fence);

  /// The last Ref to it has gone. Returns whether that has left anything to do.
  bool drop(Task& task);

  /// Between these two its value is brought to the client, and stays.
  void begin_read(Task& task);
  void end_read(Task& task);

  /// The callback of Lease::on_worker_start has submitted the task, or waits for it. It and its
  /// inputs may then run on workers that are being restored, until `end_restoring`.
  void add_for_restoring(Task& task);
  [[nodiscard]] std::span<Task* const> for_restoring() const { return for_restoring_; }
  void end_restoring();

  /// Sends what can be sent, and frees what is no longer needed.
  void advance();

  /// Ends the tasks that are overdue, or begins to.
  void expire(base::Deadline now);
  [[nodiscard]] base::Deadline next_expiry() const {
    return std::min(proof_deadline_, deadlines_.empty() ? base::never : deadlines_.begin()->first);
  }

  // --- Workers.

  GraphWorkers& workers() { return workers_; }
  GraphWorker& worker(unsigned index);
  void update(GraphWorker& worker, WorkerView view, bool is_held);
  void on_connected(GraphWorker& worker, std::unique_ptr<rdmalib::Connection> connection);

  /// The client cannot connect to it, though its executor may be healthy. Its tasks fail.
  void on_unreachable(GraphWorker& worker, const Error& error);

  /// Returns whether any of its tasks may have started.
  bool on_lost(GraphWorker& worker, const TaskLoss& loss);

  /// Fails all tasks and values, and closes the links.
  void close(const Error& reason);

  // --- Questions.

  /// The workers whose links have had records added. The driver flushes them and empties this.
  std::vector<GraphWorker*>& unflushed() { return unflushed_; }

  /// Counts whatever a thread could be waiting for.
  [[nodiscard]] std::uint64_t events() const { return events_; }
  std::vector<Task*>& watched_and_ended() { return watched_and_ended_; }
  [[nodiscard]] std::size_t sent() const { return sent_.size(); }

 private:
  /// What a function's latest runs have been like.
  struct Estimate {
    std::int64_t cost = 50'000'000;  ///< Until one has ended, it is taken to be slow.
    std::uint64_t size = 0;
    bool is_measured = false;
  };

  // Queueing and sending, in planner.cpp.
  link::ValueLink& post(GraphWorker& worker);
  void admit(Task& task);
  void promote(Task& task);
  void look_at_named(GraphWorker& worker);
  bool send_named();
  void send_all();
  bool send_restoring();
  bool send_queued(TaskList& queue);
  [[nodiscard]] const Error* refusal_of_all() const;
  bool fail_if_unable_to_run(Task& task, const GraphWorker* worker);
  void send(Task& task, GraphWorker& worker);
  void mark_ready(Task& task);
  void mark_as_restoring(Task& task);

  // Ending, in planner_results.cpp.
  void on_record(link::ValueLink& link, const link::Record& record) override;
  void on_value(wire::ValueId id, link::Value value) override;
  std::shared_ptr<link::Block> allocate(std::size_t size, Urgency /*urgency*/) override {
    return driver_.allocate(size);
  }
  void prefetch_after(wire::ValueId id) const;
  void on_report(GraphWorker& worker, const link::Record& record);
  [[nodiscard]] Error error_of(const wire::TaskFailure& failure, const Task& task) const;
  void take_back(Task& task);
  void fail(Task& task, std::shared_ptr<const Error> error,
            const wire::ReportRecord* report = nullptr);
  void fail(Task& task, ErrorCode code, std::string_view what_happened);
  void end(Task& task, Task::Phase phase);
  void leave_fence(Task& task);

  // Where things go, in planner_placement.cpp.
  Estimate& estimate_of(const Task& task);
  std::pair<std::uint64_t, std::int64_t> weigh_inputs(Task& task);
  GraphWorker* choose_worker(Task& task);
  void bring(Task& value, GraphWorker& to);
  void fetch(Task& value);

  // What is kept, in planner_lifetimes.cpp.
  void release(Task& task);
  void release_unneeded();
  void free_copies(Task& task);
  void drop_recipe(Task& task);
  void leave_history(Task& task);
  void store(Task& task);
  void cut_history();
  void on_shortage(GraphWorker& worker, std::uint64_t sync);
  void answer_shortages();

  // Resets, in planner_recovery.cpp.
  void reset();
  void end_overdue();
  void replan();
  void take_inventories();
  std::vector<Task*> gather_unfinished();
  bool may_run_again(Task& task, Loss verdict, bool started);
  std::vector<Task*> lost_values();
  void revive_lost_values(std::vector<Task*>& unfinished);
  std::vector<Task*> move_off_leaving_workers(const std::vector<Task*>& unfinished);
  void evacuate(Task& value);
  [[nodiscard]] bool must_check_on_leaving() const;
  void drop_link(GraphWorker& worker);

  Driver& driver_;
  std::uint64_t memory_limit_;
  bool is_traced_;
  base::Clock::duration proof_timeout_;
  GraphWorkers workers_;
  std::vector<GraphWorker*> unflushed_;
  std::vector<GraphWorker*> named_to_look_at_;
  PeerLinks links_;
  std::vector<Estimate> estimates_;       // By function.
  std::vector<const Callee*> functions_;  // Likewise: those that have been submitted.
  wire::ValueId last_id_ = 0;
  std::uint64_t events_ = 0;
  std::vector<Task*> watched_and_ended_;

  // Each task that has not ended is in one of these lists, or in its worker's `named`.
  TaskList blocked_;    // Some input has not been sent.
  TaskList dependent_;  // All have, and some have not ended.
  TaskList ready_;
  TaskList restoring_;
  TaskList with_workers_;
  std::vector<Task*> for_restoring_;
  boost::unordered_flat_map<wire::ValueId, Task*> sent_;  // The same as `with_workers_`.
  std::set<std::pair<base::Deadline, Task*>> deadlines_;
  std::int64_t latest_end_ = 0;  // The latest estimated end among the tasks that have ended.
  unsigned next_choice_ = 0;

  TaskRecycler recycler_;
  TaskList done_;  // Ended, and still needed.
  boost::unordered_flat_map<wire::ValueId, Task*> fetches_;
  std::vector<Task*> to_release_;
  std::vector<GraphWorker*> short_of_memory_;
  base::Deadline last_large_free_{};
  std::uint64_t put_bytes_ = 0;
  std::uint64_t history_bytes_ = 0;
  std::uint64_t checkpoint_bytes_ = 0;  // Of the latest.
  std::size_t moves_ = 0;               // Values being moved off leaving workers.

  wire::Epoch epoch_ = 0;
  bool must_reset_ = false;
  bool resetting_ = false;
  base::Deadline proof_deadline_ = base::never;  // While tasks are overdue.
  unsigned leaving_ = 0;
  bool closed_ = false;
};

}  // namespace rfaas::detail
