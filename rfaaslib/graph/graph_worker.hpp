#pragma once

#include <deque>

#include "common/link/value_link.hpp"
#include "rfaaslib/calls/dispatcher.hpp"
#include "rfaaslib/graph/task.hpp"

namespace rfaas::detail {

/// What the call engine says of a worker.
struct WorkerView {
  enum class Status : std::uint8_t {
    Absent,  ///< It has no executor, or one that is failing.
    Serving,
    Retiring,  ///< The lease has shrunk. It takes only the tasks that name it.
    Draining   ///< It takes no tasks, and another executor will take its place.
  };
  Status status = Status::Absent;
  WorkerState state = WorkerState::Intact;
  std::optional<Error> refusal{};
  WorkerRoute route{};
  const Lane* lane = nullptr;  ///< Only to see whether it is free.
};

/// Keeps the order between a worker's named calls, which the engine sends, and its named tasks:
/// those from `first` on wait for the calls before the fence, and later calls wait for them.
struct Fence {
  std::uint64_t sequence = 0;  ///< The engine's name for it.
  wire::ValueId first = 0;
  std::size_t unfinished = 0;
  bool is_reached = false;  ///< The calls before it have ended.
};

/// One worker of a lease, as the task graph sees it.
struct GraphWorker {
  using Status = WorkerView::Status;

  unsigned index = 0;
  WorkerView view;

  /// The graph may have tasks and values there. Its executor then waits to be vacated before it
  /// leaves in good order, and any other end is reported as a loss.
  bool is_held = false;
  std::shared_ptr<link::ValueLink> link;  ///< Null until it is first needed.
  bool is_connected = false;              ///< The link has been opened.
  bool is_unflushed = false;
  bool is_failure_reported = false;
  base::Deadline last_flush{};

  // The tasks that it has been sent, and has not reported. The times are estimates.
  std::size_t sent = 0;
  std::size_t sent_named = 0;
  std::size_t ready = 0;  ///< Those that are known to have their inputs.
  std::int64_t ready_cost = 0;
  std::int64_t free_at = 0;
  std::uint64_t runs_reported = 0;

  // The tasks that name it and wait in the client, in order.
  TaskList named;
  bool named_may_go = false;  ///< It is on the list of those to look at.
  std::deque<Fence> fences;

  // While it is short of memory.
  std::uint64_t sync = 0;  ///< The number of its Sync, or else 0.
  bool may_get_room = false;

  // During a reset.
  bool awaits_reset = false;
  bool is_stopping = false;  ///< For a task that has timed out.
  wire::ValueId running = 0;
  std::vector<wire::ValueId> inventory;
  unsigned evacuations = 0;  ///< How often its values have been asked to move.

  std::uint64_t local_bytes = 0;  ///< Scratch for the choice of a worker.

  [[nodiscard]] bool is_leaving() const {
    return is_held && (view.status == Status::Retiring || view.status == Status::Draining);
  }
  [[nodiscard]] bool shares_memory() const { return view.route.transport == Transport::Shm; }
};

/// Indexed by the workers' places in the lease. Growing it moves none.
using GraphWorkers = std::vector<std::unique_ptr<GraphWorker>>;

}  // namespace rfaas::detail
