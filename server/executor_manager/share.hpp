#pragma once

#include <list>

#include "server/executor_manager/capacity.hpp"
#include "server/executor_manager/machine.hpp"
#include "server/executor_manager/managed_executor.hpp"
#include "server/executor_manager/node_cards.hpp"

namespace rfaas::node {

/// What a node's shares have in common.
struct NodeContext {
  control::EventLoop& loop;
  Capacity capacity;
  NodeCards cards;
  CpuPool cpus;
  FileCache cache;
  Spares spares;
};

struct ShareInfo {
  wire::Id share{};
  wire::Id lease{};
  std::string tenant;
  Allocation allocation;  ///< Of one that has ended, what it held last.
  bool claimed = false;
  std::chrono::system_clock::time_point claimed_at{};
  /// The CPU time and memory of an executor's descendants count once it has ended.
  wire::UsageFigures usage{};
  wire::LeaseLabel label{};
  wire::Activity activity{};
};

/// The part of a lease that is on this node. Refusals throw Error.
class Share {
 public:
  struct Events {
    std::function<void()> on_changed;
    std::function<void()> on_ended;  ///< Its capacity is free again. This destroys it.
  };

  /// `info.allocation` has been taken from the capacity. The share gives it back.
  Share(NodeContext& context, ShareInfo info, Events events);

  [[nodiscard]] ShareInfo info() const;
  [[nodiscard]] bool is_claimed() const { return info_.claimed; }
  [[nodiscard]] const std::string& tenant() const { return info_.tenant; }
  [[nodiscard]] bool belongs_to(const ClientConnection& client) const;
  [[nodiscard]] std::uint32_t cores() const { return info_.allocation.cores; }
  [[nodiscard]] const wire::Id& lease() const { return info_.lease; }
  [[nodiscard]] ShareFiles& files() { return files_; }

  void expire_after(std::chrono::milliseconds wait);
  void claim(const std::shared_ptr<ClientConnection>& client, const wire::Acquire& request,
             bool binds_workers);
  void start_executor(const wire::StartExecutor& order, std::uint64_t request);
  void shrink(const wire::ShrinkShare& order);
  void note_failures(const wire::CallsFailed& notice);

  /// Tells the client who has ended its lease, and ends.
  void cancel(const std::string& by);

  /// Null if there is none.
  [[nodiscard]] ManagedExecutor* find_executor(const wire::Id& id);

  /// Stops the executors that are left after `grace`, and ends once all are gone, which may be at
  /// once. `request`, unless it is 0, is then answered with Released.
  void end(wire::ExitReason reason, std::chrono::milliseconds grace = {},
           std::uint64_t request = 0);

 private:
  struct Running {
    std::unique_ptr<ManagedExecutor> executor;
    std::uint32_t workers = 0;
    std::vector<std::uint32_t> cpus;
    /// The most that ended executors held at one time between this one's start and the next's.
    std::uint64_t peak_since_start = 0;
  };
  using Place = std::list<Running>::iterator;

  [[nodiscard]] Place place_of(const wire::Id& executor);
  [[nodiscard]] std::uint32_t room_for_workers() const;
  [[nodiscard]] std::chrono::nanoseconds core_time(base::Deadline now) const;
  void check_order(const wire::StartExecutor& order);
  void remove_executor(Place place, const ExecutorOutcome& outcome);
  void finish();

  NodeContext& context_;
  ShareInfo info_;
  Events events_;
  std::weak_ptr<ClientConnection> client_;
  bool binds_workers_ = false;
  base::Deadline counted_until_;

  std::uint32_t cores_per_worker_ = 1;
  ShareFiles files_;

  std::list<Running> oldest_first_;
  std::optional<base::Deadline> stop_at_;  ///< Set once it is ending.
  std::vector<std::uint64_t> release_requests_;
  control::Timer timer_;
};

}  // namespace rfaas::node
