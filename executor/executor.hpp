#pragma once

#include <deque>
#include <optional>
#include <semaphore>
#include <thread>
#include <vector>

#include "executor/library.hpp"
#include "executor/restart.hpp"
#include "executor/tasks/task_context.hpp"
#include "executor/worker.hpp"

namespace rfaas::executor {

/// Serves one lease: loads its library, and runs a worker thread for each core.
///
/// The first worker's thread starts at once, makes what any lease will need, and waits for the
/// manager's order. It also loads the library and starts the other workers, so that they all have
/// the floating-point mode and whatever else the library's constructors set for their thread.
class Executor {
 public:
  /// `order` is that of an executor which has started again. Otherwise it comes from the manager.
  Executor(ManagerLink& manager, std::optional<LeaseOrder> order);

  /// Returns the process's exit status, once every worker has been told goodbye.
  int run();

  /// The same for an executor that has started again, with this thread as the first worker's.
  int run_on_this_thread();

 private:
  void run_first_thread();
  template <class Step>
  bool or_refuse(Step step);
  bool take_order();
  bool receive_order();
  bool prepare_environment(base::Bytes library);
  void load(base::Bytes library);
  void place(std::uint32_t index) const;
  void work(std::uint32_t index, std::unique_ptr<Worker> worker);
  void serve_manager_until_exit();
  std::uint64_t serve_manager();
  void answer_manager();
  void flush_held_replies();

  ManagerLink& manager_;
  ClockSample process_start_ = ClockSample::now();
  bool has_process_fence_ = enable_process_fence();
  base::Descriptor finished_;
  FlushTimer flush_timer_;
  unsigned idle_ticks_ = 0;
  std::binary_semaphore order_taken_{0};  // From then on the manager is the main thread's.
  std::optional<int> early_exit_;

  bool resumed_;
  LeaseOrder given_;
  const wire::Load& order_ = given_.load;
  std::optional<std::pair<Variables, Variables>> restart_;  // The lease's and the loader's.
  base::Deadline token_expiry_;
  std::deque<WorkerControl> controls_;
  std::optional<Library> library_;
  TaskContext* tasks_ = nullptr;  // Never destroyed: peers may still read values that it has lent.
  std::vector<std::unique_ptr<rdmalib::Listener>> listeners_;
  std::vector<std::jthread> other_threads_;
};

}  // namespace rfaas::executor
