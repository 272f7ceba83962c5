#pragma once

#include <boost/intrusive/list.hpp>
#include <unordered_set>

#include "python/native/block.hpp"
#include "python/native/function_cache.hpp"
#include "python/native/message.hpp"
#include "python/native/refs.hpp"
#include "rfaas/lease.hpp"
#include "rfaaslib/calls/engine.hpp"

namespace rfaas::python {

class TaskPool;

/// The call behind a Future of _future.py.
class PoolTask : public boost::intrusive::list_base_hook<> {
 public:
  explicit PoolTask(std::shared_ptr<TaskPool> pool) : pool_(std::move(pool)) {}

  /// Whether the Future has a result. It waits no longer than a signal's handler may be delayed. A
  /// Future that is still pending is completed by the pool's thread once it is observed.
  bool wait(std::optional<double> timeout);

  /// From now on the Future is completed in the standard way, and without being asked.
  void observe();

  [[nodiscard]] bool is_sent() const;

  /// Ends the call if no worker has it yet. The Future is then its caller's to cancel.
  bool withdraw();
  [[nodiscard]] bool is_withdrawn() const { return withdrawn_; }

  /// Ends the call, and with it the worker if it has started.
  void stop();

 private:
  friend class TaskPool;

  /// Who will complete the Future.
  enum class Holder : std::uint8_t {
    Nobody,
    Waiter,     ///< A thread that is in `wait`.
    Collector,  ///< The call will come into the pool's queue.
    Finisher    ///< Some thread is doing it, or has.
  };

  std::shared_ptr<TaskPool> pool_;
  nb::object future_;             // Until it is completed.
  detail::Call* call_ = nullptr;  // The same.
  detail::Callee* callee_ = nullptr;
  CallBuffer input_;
  CallBuffer output_;
  unsigned retries_ = 0;
  Holder holder_ = Holder::Nobody;
  bool observed_ = false;
  bool withdrawn_ = false;
  bool succeeded_ = false;
};

/// Turns Python tasks into a lease's calls, and their ends into results. The GIL guards all of it.
///
/// A thread that asks for a result polls for it and unpickles it, so a short task crosses no
/// thread. The collector does that for the Futures that are waited for in any other way.
class TaskPool : public std::enable_shared_from_this<TaskPool> {
 public:
  /// `hooks` is the Hooks of _pool.py.
  TaskPool(std::shared_ptr<Lease> lease, nb::handle hooks, std::optional<double> timeout,
           unsigned retries);

  [[nodiscard]] unsigned workers() const { return engine_->size(); }

  /// Throws unless it takes tasks.
  void require_open() const;

  /// Returns a Future, which has the exception if the task cannot be pickled.
  nb::object submit(nb::handle function, nb::handle arguments, nb::handle keywords);

  /// Returns a Future of a list and the size of the request, or throws.
  nb::tuple submit_chunk(nb::handle function, const nb::tuple& columns);

  /// For tasks with Refs, which are not its own: the lease is not released while any holds it.
  /// Letting go twice is harmless, so that Python can be sure to do it once.
  void hold(std::uint64_t holder);
  void let_go(std::uint64_t holder);

  [[nodiscard]] ValueGraph graph() const;

  /// The Futures that have yet to be completed.
  nb::list pending();

  /// The collector's work. Returns when the pool is closed and done, and has released the lease.
  void collect();

  /// After either, it takes no more tasks.
  void close();
  void mark_broken() { broken_ = true; }

  /// Ends the pending calls, and the workers that run them.
  void release();

 private:
  friend class PoolTask;

  nb::object start(MessageKind kind, nb::handle function, nb::handle arguments, nb::handle keywords,
                   std::size_t* request_size);
  [[nodiscard]] std::size_t expected_size(const PoolTask& task, std::size_t items) const;
  void send(PoolTask& task);
  void sweep();
  void hand_to_collector(PoolTask& task);
  void hand_over_kept();
  void finish(PoolTask& task);
  bool complete_or_fail(PoolTask& task, nb::handle future, bool is_collector);
  bool fetch(PoolTask& task);
  void complete(PoolTask& task, nb::handle future);
  void fail(const PoolTask& task, nb::handle future, const IncomingMessage& message,
            nb::handle description);
  void set_exception(const PoolTask& task, nb::handle future, nb::handle error);
  void wake_collector();

  std::shared_ptr<Lease> lease_;
  Function runner_;
  std::shared_ptr<detail::Engine> engine_;
  std::optional<rdmalib::MemoryPool> memory_;
  bool shares_memory_;
  nb::object hooks_;
  nb::object future_type_;
  nb::object dumps_;
  nb::object loads_;
  FunctionCache functions_;
  std::optional<detail::MapTimeout> timeout_;
  unsigned retries_;

  boost::intrusive::list<PoolTask> pending_;
  detail::EndedCalls collected_;
  std::unordered_set<std::uint64_t> holders_;
  bool closed_ = false;
  bool broken_ = false;

  // Looking these up by their text would take a part of a short task's time.
  nb::object task_name_ = checked(PyUnicode_InternFromString("_task"));
  nb::object result_name_ = checked(PyUnicode_InternFromString("_result"));
  nb::object state_name_ = checked(PyUnicode_InternFromString("_state"));
  nb::object finished_ = nb::module_::import_("concurrent.futures._base").attr("FINISHED");
};

}  // namespace rfaas::python
