#pragma once

#include <memory>
#include <stop_token>

#include "rfaaslib/leases/client_state.hpp"
#include "rfaaslib/leases/launch.hpp"

namespace rfaas::detail {

/// Behind a Lease: which executor on which node serves each worker, and which takes its place when
/// it ends. The engine runs the calls meanwhile, and takes none of these locks.
class LeaseState {
 public:
  /// Throws Error.
  LeaseState(std::shared_ptr<ClientState> client, const LeaseOptions& options);
  LeaseState(const LeaseState&) = delete;
  LeaseState& operator=(const LeaseState&) = delete;
  ~LeaseState();

  [[nodiscard]] const std::shared_ptr<Engine>& engine() const { return context_->engine; }
  [[nodiscard]] const rdmalib::MemoryPool& pool() const { return client_->pool; }
  [[nodiscard]] const std::string& library_name() const { return launcher_.library_name(); }
  [[nodiscard]] const StartupTimes& startup_times() const { return times_; }

  [[nodiscard]] unsigned cores_per_worker() const { return context_->options.cores_per_worker; }

  void resize(unsigned cores) RFAAS_EXCLUDES(resizing_, mutex_);
  Usage release() RFAAS_EXCLUDES(mutex_);

 private:
  /// The latest executor for some workers, and the count of its failed starts.
  struct Slot {
    std::shared_ptr<RemoteExecutor> executor;
    RestartPolicy restarts{};
  };

  void hold(const std::shared_ptr<RemoteShare>& share) RFAAS_REQUIRES(mutex_);
  unsigned adopt(const Executors& executors) RFAAS_REQUIRES(mutex_);
  void grow(unsigned count, unsigned least, StartupTimes& times) RFAAS_EXCLUDES(mutex_);
  void shrink(unsigned count) RFAAS_EXCLUDES(mutex_);
  void end_all() RFAAS_REQUIRES(mutex_);
  [[nodiscard]] LeaseEnd& ending() const { return *context_->ending; }

  base::Deadline recover() RFAAS_EXCLUDES(mutex_);
  base::Deadline recover(Slot& slot) RFAAS_REQUIRES(mutex_);
  base::Deadline report_failures() RFAAS_REQUIRES(mutex_);
  void restart(Slot& slot) RFAAS_REQUIRES(mutex_);
  std::optional<Error> place_remaining(base::Deadline wait_until) RFAAS_REQUIRES(mutex_);
  base::Deadline prepare_successors() RFAAS_REQUIRES(mutex_);
  void adopt_successors() RFAAS_REQUIRES(mutex_);
  void discard_successors() RFAAS_REQUIRES(mutex_);
  [[nodiscard]] WorkerIndexes without_successor(WorkerIndexes workers) const RFAAS_REQUIRES(mutex_);
  void refuse(const WorkerIndexes& workers, const Error& error);
  Shares take_unused_shares() RFAAS_REQUIRES(mutex_);

  std::shared_ptr<ClientState> client_;
  std::shared_ptr<const LeaseContext> context_;
  StartupTimes times_;
  Launcher launcher_;

  base::Mutex resizing_;
  base::Mutex mutex_;  // Held while waiting for nodes, so no call and no heartbeat takes it.
  Shares shares_ RFAAS_GUARDED_BY(mutex_);
  std::vector<Slot> slots_ RFAAS_GUARDED_BY(mutex_);
  WorkerIndexes unplaced_
      RFAAS_GUARDED_BY(mutex_);  // Their node has gone, and they have no other yet.
  RetryTimer placement_retry_ RFAAS_GUARDED_BY(mutex_);
  Executors successors_ RFAAS_GUARDED_BY(mutex_);  // Not open: their workers still serve elsewhere.
  RetryTimer successor_retry_ RFAAS_GUARDED_BY(mutex_);
  base::Deadline next_failure_report_ RFAAS_GUARDED_BY(mutex_){};
  Usage usage_ RFAAS_GUARDED_BY(mutex_);
};

}  // namespace rfaas::detail
