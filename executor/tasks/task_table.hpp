#pragma once

#include <deque>
#include <functional>
#include <memory>
#include <queue>
#include <vector>

#include <boost/container/small_vector.hpp>
#include <boost/unordered/unordered_flat_map.hpp>

#include "common/link/value.hpp"
#include "rfaas/function.h"

namespace rfaas::executor {

struct PendingTask {
  wire::ValueId id = 0;
  std::uint64_t function = 0;
  std::size_t missing = 0;  ///< Inputs that have not come, and 1 while it is not its turn.
  std::size_t inputs = 0;
  std::size_t listed = 0;  ///< The inputs that are elements of lists.
  bool ordered = false;
  std::vector<std::byte> arguments;
};

/// A task that has left the table, with all that it reads. It keeps its storage for the next.
struct StartedTask {
  wire::ValueId id = 0;
  std::uint64_t function = 0;
  std::vector<rfaas_argument> arguments;
  const link::Value* failed_input = nullptr;  ///< The first, if there is any.

  // What the arguments point to.
  std::vector<std::byte> encoded;
  std::vector<link::Value> inputs;
  std::vector<rfaas_argument> elements;
};

/// One worker's values, and the tasks and transfers that wait for them. It is plain logic, and not
/// thread-safe. A value may come before or after what needs it.
class TaskTable {
 public:
  using Links = boost::container::small_vector<wire::LinkId, 2>;

  /// Throws Error if the arguments are malformed, and then nothing has changed.
  void add(const wire::TaskRecord& record, bool ordered, rdmalib::Bytes arguments);

  /// Returns the links that it is to be sent on.
  Links store(wire::ValueId id, const link::Value& value, wire::Epoch epoch);

  /// The value if it is here. Otherwise `store` will return the link.
  const link::Value* find_or_await(wire::ValueId id, wire::LinkId link);

  /// Leaves a value that was stored in the epoch `unless_from`.
  void free(wire::ValueId id, std::optional<wire::Epoch> unless_from);

  /// Takes the oldest of the tasks that have all their inputs. There must be one.
  void start_next(StartedTask& started);

  [[nodiscard]] bool has_ready() const { return !ready_.empty(); }
  [[nodiscard]] std::size_t pending() const { return tasks_.size() - spare_.size(); }

  /// Forgets all tasks, transfers and failures, and returns the inventory of the values left.
  std::vector<wire::ValueId> reset();

 private:
  struct Entry {
    link::Value value;
    bool present = false;
    wire::Epoch epoch = 0;
    boost::container::small_vector<PendingTask*, 3> waiting;
    Links links;
  };
  using Ready = std::pair<wire::ValueId, PendingTask*>;

  void supply(PendingTask& task) {
    if (--task.missing == 0) ready_.emplace(task.id, &task);
  }
  Entry& entry_of(wire::ValueId id);

  boost::unordered_flat_map<wire::ValueId, Entry*> entries_;
  std::deque<Entry> entry_storage_;
  std::vector<Entry*> spare_entries_;

  std::deque<PendingTask> tasks_;
  std::vector<PendingTask*> spare_;
  std::priority_queue<Ready, std::vector<Ready>, std::greater<>> ready_;
  std::deque<PendingTask*> ordered_;
};

}  // namespace rfaas::executor
