#pragma once

#include <deque>
#include <functional>
#include <queue>
#include <vector>

#include <boost/container/small_vector.hpp>
#include <boost/unordered/unordered_flat_map.hpp>

#include "common/link/value.hpp"
#include "rfaas/function.h"

namespace rfaas::executor {

/// A task that has left the table, with all that it reads. It keeps its storage for the next.
struct StartedTask {
  wire::ValueId id = 0;
  std::uint64_t function = 0;
  std::vector<rfaas_argument> arguments;
  const link::Value* failed_input = nullptr;  ///< The first, if there is any.

  // What the arguments point to.
  std::vector<std::uint64_t> encoded;
  std::vector<link::Value> inputs;
  std::vector<rfaas_argument> elements;
};

/// One worker's values, and the tasks and transfers that wait for them. It is plain logic, and not
/// thread-safe. A value may come before or after what needs it.
///
/// The client runs so far ahead that a record has left the cache when its turn comes. So each task
/// that starts prefetches what the next ones will touch.
class TaskTable {
 public:
  /// Throws Error if the arguments are malformed, and then nothing has changed.
  void add(const wire::TaskRecord& record, bool ordered, base::Bytes arguments);

  /// Calls `send` with each link that waits for the value.
  template <class Send>
  void store(wire::ValueId id, const link::Value& value, wire::Epoch epoch, Send send) {
    Entry& entry = entry_of(id);
    for (const wire::LinkId link : entry.links) send(link);
    entry.links.clear();
    entry.value = value;
    entry.present = true;
    entry.epoch = epoch;
    for (Input* input = std::exchange(entry.waiting, nullptr); input != nullptr;
         input = input->next) {
      supply(*input->task);
    }
  }

  /// The value if it is here. Otherwise `store` will name the link.
  const link::Value* find_or_await(wire::ValueId id, wire::LinkId link);

  /// Does not free a value that was stored in the epoch `unless_from`.
  void free(wire::ValueId id, std::optional<wire::Epoch> unless_from);

  /// Takes the oldest of the tasks that have all their inputs. There must be one.
  void start_next(StartedTask& started);

  /// The same for the tasks with no function, which need not wait for the worker's thread.
  [[nodiscard]] bool has_ready_move() const { return !ready_moves_.empty(); }
  void start_move(StartedTask& started);

  [[nodiscard]] bool has_ready() const { return !ready_.empty(); }
  [[nodiscard]] std::size_t pending() const { return pending_; }

  /// Forgets all tasks, transfers and failures, and returns the inventory of the values left.
  std::vector<wire::ValueId> reset();

 private:
  struct Entry;
  struct Pending;

  struct Input {
    Entry* entry = nullptr;
    Pending* task = nullptr;
    Input* next = nullptr;  ///< Among those that wait for the same value.
  };

  struct alignas(64) Entry {
    link::Value value;
    wire::ValueId id = 0;
    Input* waiting = nullptr;
    bool present = false;
    wire::Epoch epoch = 0;
    boost::container::small_vector<wire::LinkId, 2> links;
  };

  struct alignas(64) Pending {
    wire::ValueId id = 0;
    std::uint64_t function = 0;
    std::size_t missing = 0;  ///< Inputs that have not come, and 1 while it is not its turn.
    bool ordered = false;
    Entry* result = nullptr;
    Pending* later = nullptr;  ///< The next that was added. Only a hint.
    boost::container::small_vector<Input, 3> inputs;
    boost::container::small_vector<std::uint64_t, 11> arguments;
  };
  using Ready = std::pair<wire::ValueId, Pending*>;

  /// Records that are used again, and stay where they are.
  template <class Record>
  class Pool {
   public:
    Record& take();
    void give_back(Record& record) { spare_.push_back(&record); }

   private:
    std::deque<Record> all_;
    std::vector<Record*> spare_;
  };

  void supply(Pending& task) {
    if (--task.missing != 0) return;
    if (task.function == wire::TaskRecord::no_function && !task.ordered) [[unlikely]] {
      ready_moves_.push_back(&task);
    } else {
      ready_.emplace(task.id, &task);
    }
  }
  void start(Pending& task, StartedTask& started);
  Entry& entry_of(wire::ValueId id);

  boost::unordered_flat_map<wire::ValueId, Entry*> entries_;
  Pool<Entry> entry_pool_;
  Pool<Pending> task_pool_;
  std::size_t pending_ = 0;
  Pending* newest_ = nullptr;
  std::priority_queue<Ready, std::vector<Ready>, std::greater<>> ready_;
  std::vector<Pending*> ready_moves_;
  std::deque<Pending*> ordered_;
};

}  // namespace rfaas::executor
