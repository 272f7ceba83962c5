#pragma once

#include <condition_variable>
#include <thread>

#include "common/link/link_waiter.hpp"
#include "rfaaslib/calls/engine.hpp"
#include "rfaaslib/graph/planner.hpp"

namespace rfaas::detail {

/// A lease's task graph, for any number of threads: the lock around the planner, who polls its
/// links when, and its dealings with the call engine. It costs nothing until it is first used.
///
/// Of the threads that wait, one polls for all. When none does, the progress thread takes over. A
/// second thread connects to workers and follows the engine's news, since that may block. The
/// engine owns this object, and each Ref keeps the engine. Its lock is taken before the engine's.
class Graph final : private Planner::Driver {
 public:
  struct Settings {
    LeaseOptions options;
    rdmalib::MemoryPool pool;
    std::chrono::milliseconds peer_timeout{};

    /// Makes sure of the descriptors for one more connection, for as long as the result lives.
    std::function<std::shared_ptr<void>(Transport)> reserve_descriptors{};
  };

  Graph(const std::shared_ptr<Engine>& engine, Settings settings);
  Graph(const Graph&) = delete;
  Graph& operator=(const Graph&) = delete;
  ~Graph() = default;

  [[nodiscard]] Engine& engine() const { return engine_; }

  // --- For Refs. The tasks that these return have one.

  /// Memory for a value that is to be put. Throws Error.
  link::Value make_value(std::size_t size) RFAAS_EXCLUDES(mutex_);
  Task& put(link::Value value) RFAAS_EXCLUDES(mutex_);

  /// Throws Error for a wrong argument. Any other failure is the task's.
  Task& submit(Task::Owner task) RFAAS_EXCLUDES(mutex_);

  /// Its last Ref has gone.
  void drop(Task& task) noexcept RFAAS_EXCLUDES(mutex_);

  /// Polls, and then waits until `done`, which runs under the lock. False at the deadline.
  bool wait(const std::function<bool()>& done, base::Deadline deadline) RFAAS_EXCLUDES(mutex_);

  /// For a thread that follows many tasks. One that has not ended yet will come from
  /// `collect_watched`, and must have a Ref until then. False if it has ended.
  bool watch(Task& task) RFAAS_EXCLUDES(mutex_);

  /// Waits for some watched tasks to end. Returns none once the graph is closed.
  std::vector<Task*> collect_watched() RFAAS_EXCLUDES(mutex_);

  /// Waits for the value, and has `use` read it outside the lock. Throws the task's error.
  void read(Task& task, const std::function<void(base::Bytes)>& use) RFAAS_EXCLUDES(mutex_);

  /// Before a wait for it, which may be by the callback of Lease::on_worker_start.
  void will_wait_for(Task& task) RFAAS_EXCLUDES(mutex_);

  // --- For the lease.

  /// After that callback: waits for the tasks that it has submitted. Returns the error of the first
  /// that has failed unseen.
  std::shared_ptr<const Error> end_restoring() RFAAS_EXCLUDES(mutex_);

  /// Before the worker gets another executor. Returns whether any of its tasks may have started.
  bool on_executor_ended(unsigned worker, const TaskLoss& loss) RFAAS_EXCLUDES(mutex_);

  /// Ends all tasks and values with this error. Workers that still have tasks stay held, so that
  /// their executors are stopped.
  void close(const Error& reason) RFAAS_EXCLUDES(mutex_, closing_);

 private:
  using Lock = base::Lock<base::Mutex>;

  /// The client's link to a worker, until it is connected.
  struct Opening {
    wire::LinkOrder order;
    std::shared_ptr<ExecutorControl> executor;
    bool is_second = false;
  };

  // Using it, in graph.cpp.
  /// Clang's analysis cannot follow a lock that is passed by reference.
  static void without(Lock& lock, const auto& step) RFAAS_NO_LOCK_ANALYSIS {
    lock.unlock();
    step();
    lock.lock();
  }

  void enter() RFAAS_REQUIRES(mutex_);
  void start() RFAAS_REQUIRES(mutex_);
  Task& hand_out(Task& task) RFAAS_REQUIRES(mutex_);
  void advance(bool flush_all) RFAAS_REQUIRES(mutex_);
  void flush(bool all) RFAAS_REQUIRES(mutex_);

  // Polling, in graph_progress.cpp.
  void note_activity() RFAAS_REQUIRES(mutex_);
  void poll() RFAAS_REQUIRES(mutex_);
  bool watch_links(link::LinkWaiter& waiter) RFAAS_REQUIRES(mutex_);
  bool wait(Lock& lock, const std::function<bool()>& done, base::Deadline deadline)
      RFAAS_REQUIRES(mutex_);
  void lead(Lock& lock, const std::function<bool()>& done, base::Deadline deadline)
      RFAAS_REQUIRES(mutex_);
  void make_progress() RFAAS_EXCLUDES(mutex_);

  // Dealing with the engine, in graph_workers.cpp.
  void wake_connector();
  void follow_workers() RFAAS_REQUIRES(mutex_);
  void add_fence(Task& task) RFAAS_REQUIRES(mutex_);
  bool check_fences() RFAAS_REQUIRES(mutex_);
  void connect_workers() RFAAS_EXCLUDES(mutex_);
  bool dial_next(Lock& lock) RFAAS_REQUIRES(mutex_);

  // The planner calls these under the lock.
  base::Deadline now() override { return base::Clock::now(); }
  std::shared_ptr<link::Block> allocate(std::size_t size) override RFAAS_REQUIRES(mutex_);
  void connect(GraphWorker& worker) override RFAAS_REQUIRES(mutex_);
  void stop_executor(GraphWorker& worker) override;
  void vacated(GraphWorker& worker) override;
  void remove_fence(unsigned worker, std::uint64_t sequence) override;
  bool has_slow_call(unsigned worker) override;
  void sent_stateful(unsigned worker) override;
  void ended(const Task& task, const wire::ReportRecord* report) override RFAAS_REQUIRES(mutex_);

  Engine& engine_;
  std::weak_ptr<Engine> owner_;
  std::chrono::milliseconds peer_timeout_;
  std::function<std::shared_ptr<void>(Transport)> reserve_descriptors_;

  bool is_traced_ = Trace::is_wanted();

  base::Mutex mutex_;
  Planner planner_ RFAAS_GUARDED_BY(mutex_);
  std::optional<rdmalib::MemoryPool> pool_ RFAAS_GUARDED_BY(mutex_);
  std::optional<Error> closed_ RFAAS_GUARDED_BY(mutex_);
  bool started_ RFAAS_GUARDED_BY(mutex_) = false;
  std::size_t referenced_ RFAAS_GUARDED_BY(mutex_) = 0;    // Tasks that have Refs.
  std::shared_ptr<Engine> kept_ RFAAS_GUARDED_BY(mutex_);  // While there are any.
  std::map<wire::ValueId, base::Deadline> submitted_at_ RFAAS_GUARDED_BY(mutex_);  // If traced.
  unsigned submits_ RFAAS_GUARDED_BY(mutex_) = 0;

  // Waiting.
  std::uint64_t events_seen_ RFAAS_GUARDED_BY(mutex_) = 0;
  bool has_leader_ RFAAS_GUARDED_BY(mutex_) = false;  // A waiting thread that polls for all.
  bool leader_sleeps_ RFAAS_GUARDED_BY(mutex_) = false;
  unsigned followers_ RFAAS_GUARDED_BY(mutex_) = 0;
  bool is_in_use_ RFAAS_GUARDED_BY(mutex_) = false;  // Since the progress thread last looked.
  bool progress_sleeps_ RFAAS_GUARDED_BY(mutex_) = false;
  std::condition_variable_any changed_;
  link::LinkWaiter leaders_waiter_;
  std::optional<link::Doorbell> leaders_bell_;
  std::optional<link::Doorbell> progress_bell_;

  // Connecting.
  std::map<unsigned, Opening> openings_ RFAAS_GUARDED_BY(mutex_);
  std::map<unsigned, std::shared_ptr<void>> descriptors_ RFAAS_GUARDED_BY(mutex_);
  bool has_unreached_fence_ RFAAS_GUARDED_BY(mutex_) = false;
  std::atomic<bool> workers_changed_{true};
  std::atomic<std::uint32_t> connector_wakeups_{0};  // A futex.

  base::Mutex closing_;
  std::thread progress_thread_;
  std::thread connector_thread_;
};

}  // namespace rfaas::detail
