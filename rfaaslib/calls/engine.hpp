#pragma once

#include <atomic>
#include <deque>
#include <memory>
#include <span>
#include <thread>
#include <vector>

#include "base/os/backoff.hpp"
#include "base/os/descriptor.hpp"
#include "base/os/fork.hpp"
#include "base/os/locks.hpp"
#include "rfaaslib/calls/call_errors.hpp"
#include "rfaaslib/calls/callbacks.hpp"
#include "rfaaslib/calls/copiers.hpp"
#include "rfaaslib/calls/dispatcher.hpp"
#include "rfaaslib/calls/restorer.hpp"

namespace rfaas::detail {

class Graph;

/// A lease's calls, for any number of threads: the lock around the dispatcher, and who polls when.
///
/// Of the threads that wait, one polls for all, or a few in turn on crowded cores. When none does,
/// the progress thread takes over, which also keeps the deadlines. Functions and call records keep
/// this object, so all that is worth freeing goes in `close`.
class Engine {
 public:
  /// Throws std::system_error if there is no descriptor to be had.
  Engine(rdmalib::MemoryPool pool, Log log, base::Clock::duration proof_timeout);
  Engine(const Engine&) = delete;
  Engine& operator=(const Engine&) = delete;
  ~Engine() { stop_progress(); }

  /// Runs `step` on the dispatcher under the lock, and then sees to what that has left to do. This
  /// thread makes small copies itself, and that of its `own` call whatever the size.
  template <class Step>
  auto update(Step step, const Call* own = nullptr) RFAAS_EXCLUDES(lock_) {
    const Section section(*this, own);
    return step(dispatcher_);
  }

  // --- Making calls.

  /// Throws Error for a wrong argument. Any other failure is the call's.
  static Call& submit(const std::shared_ptr<Engine>& self, Callee& callee, const Input& in,
                      const Output& out, const CallOptions& options, CallSettings settings);

  /// The first half of that, for a direct call that needs a record after all.
  static Call& make_record(const std::shared_ptr<Engine>& self, Callee& callee, const Input& in,
                           const Output& out, const CallOptions& options, CallSettings settings);

  /// An idle worker whose lane is now this thread's, or null.
  RemoteWorker* borrow_worker(std::optional<unsigned> named) {
    if (inherited() || has_waiting_.load(std::memory_order_relaxed)) return nullptr;
    const std::span<RemoteWorker* const> all = workers();
    const unsigned index = named.value_or(this_caller.preferred_worker);
    if (index < all.size()) [[likely]] {
      if (RemoteWorker& worker = *all[index]; worker.lane.borrow()) return &worker;
    }
    return named ? nullptr : borrow_any_worker();
  }

  // --- Waiting for them, in progress.cpp.

  /// Polls once, and says whether the call has ended.
  bool poll(Call& call) RFAAS_EXCLUDES(lock_);

  /// False if the deadline came first. Unless it `wants` the call, the caller's others stay held.
  bool wait(Call& call, base::Deadline deadline, base::Backoff backoff = {}, bool wants = true)
      RFAAS_EXCLUDES(lock_);

  /// Lets other threads have this one's core, if they want it.
  void end_turn() RFAAS_EXCLUDES(lock_);

  /// Returns at least one call.
  CallList collect(EndedCalls& queue) RFAAS_EXCLUDES(lock_);

  /// Returns when at least one of these calls has ended.
  void wait_for_any(std::span<Call* const> calls) RFAAS_EXCLUDES(lock_);

  /// The lease's task graph, which it sets before its first call.
  Graph& graph() { return *graph_; }
  void set_graph(std::shared_ptr<Graph> graph) { graph_ = std::move(graph); }

  Callbacks& callbacks() { return callbacks_; }
  Restorer& restorer() { return restorer_; }

  /// Nothing once it is closed.
  std::optional<rdmalib::MemoryPool> pool() RFAAS_EXCLUDES(lock_) {
    const base::Lock lock(lock_);
    return pool_;
  }

  /// Whether this is a forked child, which must leave its parent's calls alone.
  [[nodiscard]] bool inherited() const { return process_.inherited(); }
  void check_process() const {
    if (inherited()) throw_inherited();
  }

  // --- For the lease.

  /// Before the first call, so that a lack of threads fails the lease and never a deadline. Throws
  /// Error.
  void start() RFAAS_EXCLUDES(thread_mutex_);

  /// The library's, sorted by name. They are filled in before the first call.
  std::deque<Callee>& functions() { return functions_; }

  [[nodiscard]] unsigned size() const { return size_.load(std::memory_order_acquire); }

  /// The workers have been attached. Those beyond take only the calls that already name them.
  void resize(unsigned workers);

  /// Once every worker is disconnected and refuses calls. Returns when all calls have ended.
  void close();

 private:
  class RFAAS_SCOPED_CAPABILITY Section {
   public:
    Section(Engine& engine, const Call* own) RFAAS_ACQUIRE(engine.lock_)
        : engine_(engine), own_(own) {
      engine.lock_.lock();
    }
    Section(const Section&) = delete;
    Section& operator=(const Section&) = delete;
    ~Section() RFAAS_RELEASE() { engine_.unlock(own_); }

   private:
    Engine& engine_;
    const Call* own_;
  };

  [[nodiscard]] std::span<RemoteWorker* const> workers() const {
    const unsigned count = size();
    return {table_.load(std::memory_order_acquire), count};
  }
  RemoteWorker* borrow_any_worker();
  void examine(Call& call);

  [[nodiscard]] bool has_deferred_work() RFAAS_REQUIRES(lock_) {
    return dispatcher_.copies().has_new() || dispatcher_.completions().has_wakeups() ||
           dispatcher_.scheduler().next_expiry() <
               planned_expiry_.load(std::memory_order_relaxed) ||
           must_ring_sleeper();
  }
  [[nodiscard]] bool must_ring_sleeper() RFAAS_REQUIRES(lock_) {
    return sleeper_ != nullptr && (sleeper_->current_phase() != Phase::InFlight ||
                                   sleeper_->state.moves != sleeper_moves_);
  }
  [[nodiscard]] bool needs_handover() RFAAS_REQUIRES(lock_) {
    return pollers_.load(std::memory_order_relaxed) == 0 &&
           (dispatcher_.completions().has_watchers() ||
            (!ticking_.load(std::memory_order_relaxed) && dispatcher_.needs_polling()));
  }
  void unlock(const Call* own) RFAAS_RELEASE(lock_) {
    if (has_deferred_work() || needs_handover()) [[unlikely]] {
      unlock_and_do_deferred_work(own);
    } else {
      publish_and_unlock();
    }
  }
  void publish_and_unlock() RFAAS_RELEASE(lock_) {
    const bool waiting = dispatcher_.scheduler().has_waiting();
    if (waiting != has_waiting_.load(std::memory_order_relaxed)) {
      has_waiting_.store(waiting, std::memory_order_relaxed);
    }
    lock_.unlock();
  }
  void unlock_and_do_deferred_work(const Call* own) RFAAS_RELEASE(lock_);
  void hand_over() RFAAS_REQUIRES(lock_);
  void copy(Call& call) RFAAS_EXCLUDES(lock_);
  void copy_large();

  template <class Done>
  bool spin(Call* call, Done done, base::Clock::duration limit, base::Backoff& backoff,
            const Call* own, const Call* wanted) RFAAS_EXCLUDES(lock_);
  [[nodiscard]] bool may_poll(Caller::Role role) const;
  void start_polling(Caller::Role role) RFAAS_REQUIRES(lock_);
  void stop_polling() RFAAS_REQUIRES(lock_);
  void sleep_until_ended(Call& call, base::Deadline deadline) RFAAS_EXCLUDES(lock_);
  bool sleep_on_connection(Call& call) RFAAS_EXCLUDES(lock_);
  void make_progress() RFAAS_EXCLUDES(lock_);
  void stop_progress();

  // What a direct call reads, with no lock.
  base::ForkMark process_;
  std::atomic<bool> has_waiting_{false};
  std::atomic<unsigned> size_{0};
  std::atomic<RemoteWorker* const*> table_{nullptr};
  std::deque<std::vector<RemoteWorker*>>
      tables_;  // Outgrown ones are kept for threads still reading.

  base::Descriptor epoll_;
  base::Descriptor progress_bell_
      RFAAS_GUARDED_BY(lock_);  // An eventfd that wakes the progress thread.
  base::Descriptor sleeper_bell_ RFAAS_GUARDED_BY(lock_);  // And one for `sleeper_`.

  alignas(128) base::SpinLock lock_;
  const Call* sleeper_ RFAAS_GUARDED_BY(lock_) = nullptr;  // Its thread sleeps on its connection.
  std::uint8_t sleeper_moves_ RFAAS_GUARDED_BY(lock_) = 0;
  bool sleeper_bell_in_use_ RFAAS_GUARDED_BY(lock_) = false;
  // These three are written under the lock.
  std::atomic<unsigned> pollers_{0};  // Waiting threads that poll for all.
  std::atomic<bool> ticking_{false};  // The progress thread looks in every millisecond.
  std::atomic<base::Deadline> planned_expiry_{base::never};
  std::atomic<bool> polled_{false};  // By a caller, since the progress thread last looked.
  Dispatcher dispatcher_ RFAAS_GUARDED_BY(lock_);
  std::optional<rdmalib::MemoryPool> pool_ RFAAS_GUARDED_BY(lock_);

  std::deque<Callee> functions_;
  std::shared_ptr<Graph> graph_;
  Callbacks callbacks_;
  Restorer restorer_;
  Copiers copiers_;
  std::atomic<bool> stopping_{false};
  base::Mutex thread_mutex_;
  std::thread progress_thread_ RFAAS_GUARDED_BY(thread_mutex_);
};

}  // namespace rfaas::detail
