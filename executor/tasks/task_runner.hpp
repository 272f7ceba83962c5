#pragma once

#include <atomic>
#include <functional>
#include <thread>

#include "base/os/backoff.hpp"
#include "base/os/fork.hpp"
#include "executor/library.hpp"
#include "executor/meter.hpp"
#include "executor/tasks/exchange.hpp"

namespace rfaas::executor {

/// Runs the tasks that the client has submitted to one worker, between that worker's calls.
///
/// The worker's thread polls the links itself. Once it has stayed in a function for a while, a
/// service thread takes over, so that its values are still served and the client still answered.
class TaskRunner {
 public:
  /// What it borrows from its worker.
  struct Host {
    std::uint32_t place = 0;
    const Library* library = nullptr;
    Meter* meter = nullptr;
    wire::WorkerStatus* status = nullptr;
    base::Clock::duration hot_timeout{};

    /// Sets the call's state, and makes that if need be. Returns 0, or else the call fails.
    std::function<int(const rfaas_state&, rfaas_call&)> bind_state;
  };

  /// On the worker's thread. Throws std::system_error.
  TaskRunner(TaskContext& context, Host host);
  TaskRunner(const TaskRunner&) = delete;
  TaskRunner& operator=(const TaskRunner&) = delete;
  ~TaskRunner();

  wire::LinkNews listen_for_client(const wire::LinkOrder& order) RFAAS_EXCLUDES(lock_);

  /// Runs tasks, spins and sleeps until a message comes on the worker's connection for calls.
  base::MutableBytes run_until_request(rdmalib::Connection& calls) RFAAS_EXCLUDES(lock_);

 private:
  // Running, in task_runner.cpp.
  void run_next() RFAAS_REQUIRES(lock_);
  link::Value run_function(wire::ReportRecord& report) RFAAS_REQUIRES(lock_);
  link::Value take_result() RFAAS_REQUIRES(lock_);
  [[nodiscard]] link::Value failure(ErrorCode code, std::string message) const;
  std::shared_ptr<link::Block> wait_for_room(std::size_t size) RFAAS_REQUIRES(lock_);
  static int grow_output(rfaas_call* call, std::uint64_t size);

  // Waiting, in task_waiting.cpp.
  void take_over() RFAAS_ACQUIRE(lock_);
  base::MutableBytes poll_all_if_due(rdmalib::Connection& calls) RFAAS_REQUIRES(lock_);
  base::MutableBytes run_ready(rdmalib::Connection& calls) RFAAS_REQUIRES(lock_);
  base::MutableBytes poll_likeliest(rdmalib::Connection& calls, bool all) RFAAS_REQUIRES(lock_);
  base::MutableBytes spin(rdmalib::Connection& calls) RFAAS_REQUIRES(lock_);
  base::MutableBytes sleep(rdmalib::Connection& calls) RFAAS_REQUIRES(lock_);
  void sleep_on_links(int other, base::Deadline deadline) RFAAS_REQUIRES(lock_);
  void report_if_due(std::int64_t now) RFAAS_REQUIRES(lock_);
  void leave_crowded_core() RFAAS_REQUIRES(lock_);
  void serve_links() RFAAS_EXCLUDES(lock_);

  TaskContext& context_;
  Host host_;
  base::ForkMark process_;
  link::Doorbell workers_bell_;
  link::Doorbell service_bell_;

  base::SpinLock lock_;
  Exchange exchange_ RFAAS_GUARDED_BY(lock_);
  std::atomic<std::uint32_t> turns_{0};      // How often the worker has taken the lock.
  std::atomic<bool> worker_sleeps_{false};   // With the lock.
  std::atomic<bool> service_parked_{false};  // It sleeps with no deadline.
  std::atomic<bool> service_wanted_{false};  // At once, for a transfer.
  std::atomic<bool> stopping_{false};

  // The worker's thread's alone.
  link::LinkWaiter waiter_;
  StartedTask task_;
  rfaas_call call_{};
  std::shared_ptr<link::Block> grown_output_;
  std::optional<std::string> no_room_;
  std::vector<std::int64_t> last_ticks_;  // How long each function took last time.
  std::int64_t ticks_per_microsecond_;
  std::int64_t oldest_report_ = 0;
  std::int64_t next_poll_ = 0;
  std::int64_t pause_between_polls_ = 0;
  std::int64_t next_move_ = 0;
  std::int64_t pause_between_moves_ = 0;
  alignas(64) std::array<std::byte, wire::inline_value> output_{};
  std::array<char, 2048> message_{};

  std::thread service_;
};

}  // namespace rfaas::executor
