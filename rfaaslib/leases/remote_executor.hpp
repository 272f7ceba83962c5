#pragma once

#include <memory>
#include <vector>

#include "base/os/process.hpp"
#include "rfaaslib/calls/engine.hpp"
#include "rfaaslib/leases/descriptor_limit.hpp"
#include "rfaaslib/leases/recovery.hpp"
#include "rfaaslib/leases/remote_share.hpp"
#include "rfaaslib/leases/supervisor.hpp"

namespace rfaas::detail {

/// Whether a lease is over, and why. Thread-safe.
class LeaseEnd {
 public:
  /// The first reason counts. Returns whether this is it.
  bool begin(const Error& reason) {
    {
      const base::Lock lock(mutex_);
      if (reason_) return false;
      reason_ = reason;
    }
    stop_.request_stop();
    return true;
  }
  [[nodiscard]] bool has_begun() const { return stop_.stop_requested(); }
  [[nodiscard]] std::stop_token token() const { return stop_.get_token(); }

  [[nodiscard]] Error reason() const {
    const base::Lock lock(mutex_);
    return reason_.value_or(lease_released());
  }

 private:
  mutable base::Mutex mutex_;
  std::optional<Error> reason_ RFAAS_GUARDED_BY(mutex_);
  std::stop_source stop_;
};

/// What a lease's executors have in common.
struct LeaseContext {
  ControlThread* control = nullptr;
  ClientOptions client;
  LeaseOptions options;
  Log log;
  std::shared_ptr<Engine> engine;
  std::shared_ptr<Supervisor> supervisor;
  std::shared_ptr<LeaseEnd> ending = std::make_shared<LeaseEnd>();
};

/// Places among a lease's workers, in rising order.
using WorkerIndexes = std::vector<unsigned>;

/// One executor process as the client sees it, from asking for it until its calls have ended. When
/// it fails, the control thread carries out its recovery, and the supervisor then replaces it.
///
/// The lease calls it from one thread at a time. Its lock is taken before the engine's.
class RemoteExecutor final : public ExecutorListener,
                             public std::enable_shared_from_this<RemoteExecutor> {
 public:
  /// Asks the node for a process that serves these workers.
  static std::shared_ptr<RemoteExecutor> start(std::shared_ptr<const LeaseContext> context,
                                               std::shared_ptr<RemoteShare> share,
                                               WorkerIndexes workers, bool is_restart = false);

  /// Asks for another in place of one that did not get ready.
  std::shared_ptr<RemoteExecutor> start_again() { return start(context_, share_, workers()); }

  RemoteExecutor(std::shared_ptr<const LeaseContext> context, std::shared_ptr<RemoteShare> share,
                 WorkerIndexes workers);
  ~RemoteExecutor() override;

  [[nodiscard]] const std::shared_ptr<RemoteShare>& share() const { return share_; }
  [[nodiscard]] WorkerIndexes workers() RFAAS_EXCLUDES(mutex_);
  [[nodiscard]] const Route& route() const { return route_; }

  /// The place in the route of the cards on which `connect` failed. Past its end if there is none.
  [[nodiscard]] std::size_t failed_card() const { return failed_card_; }

  /// The steps to being ready. The first returns what kept it from loading the library, if the
  /// node has said. All but the last throw Error.
  std::optional<wire::Obstacle> wait_until_loaded(const std::stop_token& stop);
  std::vector<wire::FunctionInfo> functions();
  void connect(const std::stop_token& stop) RFAAS_EXCLUDES(mutex_);
  void open() RFAAS_EXCLUDES(mutex_);

  /// Whether it is gone, and has no calls any more.
  [[nodiscard]] bool ended() RFAAS_EXCLUDES(mutex_);

  /// Whether it crashed soon after loading, with no call to blame.
  [[nodiscard]] bool crashed_at_start() RFAAS_EXCLUDES(mutex_);

  /// Sends it no more calls, and ends it in good order if it has none in flight.
  void retire_if_idle() RFAAS_EXCLUDES(mutex_);

  /// Says goodbye to its workers at `size` and beyond, which have no calls, and gives their cores
  /// back.
  void shrink(unsigned size) RFAAS_EXCLUDES(mutex_);

  /// For a lease that ends: says goodbye, or has it stopped if it has calls in flight. `finish`
  /// follows when the node has answered the release.
  void begin_release() RFAAS_EXCLUDES(mutex_);
  void finish() RFAAS_EXCLUDES(mutex_);

  /// Stops one that was never opened, and gives its cores back.
  void discard();

  /// Returns once the node has reaped the process, or is lost.
  void stop();

  void on_output(const wire::ExecutorOutput& output) override;
  void on_cancelled(const wire::ShareCancelled& notice) override;
  void on_withdrawn(const std::vector<wire::Withdrawal>& answers) override;
  void on_ended(const wire::ExecutorEnded& report) override;
  void on_draining() override;
  void on_node_lost(const Error& error) override;

 private:
  using Connections = std::vector<std::unique_ptr<rdmalib::Connection>>;
  using Phase = ExecutorRecovery::Phase;
  class Control;

  [[nodiscard]] Engine& engine() const { return *context_->engine; }
  void dial_workers(Connections& connections, const std::stop_token& stop);

  template <class Event>
  void handle(Event event) RFAAS_EXCLUDES(mutex_);
  base::Deadline recover() RFAAS_REQUIRES(mutex_);
  void check_again_at(base::Deadline when) RFAAS_REQUIRES(mutex_);
  bool pause_all() RFAAS_REQUIRES(mutex_);
  bool disconnect_all() RFAAS_REQUIRES(mutex_);
  void resolve_calls() RFAAS_REQUIRES(mutex_);

  void withdraw(const wire::Withdrawal& calls) RFAAS_EXCLUDES(mutex_);
  void send_withdrawals() RFAAS_REQUIRES(mutex_);

  std::unique_ptr<rdmalib::Connection> say_goodbye(unsigned worker);
  Connections say_goodbye_to_all() RFAAS_REQUIRES(mutex_);
  void wait_for_hang_up(const Connections& connections) const;

  std::shared_ptr<const LeaseContext> context_;
  std::shared_ptr<RemoteShare> share_;
  Route route_;
  std::atomic<std::size_t> failed_card_{SIZE_MAX};
  wire::Id id_;
  WorkerIndexes started_workers_;
  DescriptorReserve descriptors_;
  std::optional<PendingReply<wire::ExecutorStarted>> answer_;
  wire::ExecutorStarted started_;

  base::Mutex mutex_;
  ExecutorRecovery recovery_ RFAAS_GUARDED_BY(mutex_);
  WorkerIndexes workers_ RFAAS_GUARDED_BY(mutex_);
  Connections connections_ RFAAS_GUARDED_BY(mutex_);      // Before `open`, and after a goodbye.
  base::ProcessHandle process_ RFAAS_GUARDED_BY(mutex_);  // If it shares memory with this one.
  base::Clock::time_point opened_ RFAAS_GUARDED_BY(mutex_);
  base::Deadline next_check_ RFAAS_GUARDED_BY(mutex_) = base::never;
  bool crashed_at_start_ RFAAS_GUARDED_BY(mutex_) = false;

  // One request to withdraw calls is under way at a time, and the others are collected meanwhile.
  std::vector<wire::Withdrawal> withdrawals_ RFAAS_GUARDED_BY(mutex_);
  bool withdrawing_ RFAAS_GUARDED_BY(mutex_) = false;
  std::vector<std::uint32_t> overdue_ RFAAS_GUARDED_BY(mutex_);  // Places whose calls timed out.
};

}  // namespace rfaas::detail
