#pragma once

#include <atomic>
#include <memory>
#include <span>

#include <boost/container/small_vector.hpp>
#include <boost/intrusive/list.hpp>

#include "common/link/value.hpp"
#include "rfaaslib/calls/call.hpp"

namespace rfaas::detail {

class Graph;
struct Task;

/// Up to this size a value goes straight from its producer to each consumer, since another hop
/// would cost more than its bytes.
inline constexpr std::uint64_t small_value = 512;

/// One input of a task.
struct Edge {
  Task* input = nullptr;
  Task* consumer = nullptr;
  Edge* next = nullptr;  ///< Among those that wait for the same input.
};

/// A worker has the value, or will have.
struct Copy {
  unsigned worker = 0;
  std::uint16_t turn = 0;  ///< About how many transfers go before the next one from here.
  bool mapped = false;  ///< It is a peer's memory, which would have to be copied to be passed on.
};

/// What is known of a task once it has left the client's queues.
struct Outcome {
  link::Value value;  ///< The client's copy, if `is_stored` or `is_fetched`.
  std::shared_ptr<const Error> error;
  boost::container::small_vector<Copy, 3> copies;
  std::uint64_t size = 0;  ///< An estimate, until the task has ended.

  // While it is with a worker. The times are estimates, in nanoseconds.
  std::int64_t cost = 0;
  std::int64_t end = 0;
  unsigned worker = 0;
  bool is_ready = false;  ///< Its inputs are known to have ended.

  std::uint16_t clients_turn = 0;  ///< See Copy.
  bool is_stored = false;          ///< The client keeps the value for good.
  bool is_fetched = false;         ///< Or only while it has readers.
  bool to_be_stored = false;
};

/// A submitted call and its result, or a value that the client has put. Its edges and its encoded
/// arguments follow it in one allocation. Only the holder of its graph's lock touches it, except
/// for the two atomic members.
struct Task
    : boost::intrusive::list_base_hook<boost::intrusive::link_mode<boost::intrusive::auto_unlink>> {
  enum class Phase : std::uint8_t {
    Queued,  ///< In the client.
    Sent,
    Done,
    Failed,
    Dormant  ///< Its value is gone, and it is kept so that it could run again.
  };

  struct Deleter {
    void operator()(Task* task) const;
  };
  using Owner = std::unique_ptr<Task, Deleter>;
  static Owner make(std::size_t inputs, std::size_t argument_bytes);

  Graph* graph = nullptr;
  wire::ValueId id = 0;
  const Callee* callee = nullptr;  ///< Null for a value that was put, and for a move.
  base::Deadline deadline = base::never;
  Edge* waiting = nullptr;  ///< The edges of the tasks that wait for this one to end.
  std::unique_ptr<Outcome> outcome;

  std::atomic<std::uint32_t> refs{0};  ///< The user's.
  std::uint32_t consumers = 0;         ///< Tasks and transfers that still need its value.
  std::uint32_t record_holders = 0;    ///< Recipes and its own waiting edges: they need no value.
  std::uint32_t readers = 0;           ///< Threads in `get`.
  std::uint32_t unsent_inputs = 0;
  std::uint32_t unfinished_inputs = 0;
  std::uint32_t input_count = 0;
  std::uint32_t argument_size = 0;
  unsigned named_worker = CallSettings::any_worker;
  unsigned retries = 0;
  unsigned retries_used = 0;

  std::atomic<Phase> phase{Phase::Queued};
  std::uint8_t suspect_moves = 0;  ///< See Loss::Kind::NextToStart.
  bool has_refs : 1 = false;
  bool needs_state : 1 = false;
  bool has_small_result : 1 = false;  ///< By its type.
  bool restores : 1 = false;          ///< The callback of Lease::on_worker_start waits for it.
  bool is_from_callback : 1 = false;  ///< That callback has submitted it.
  bool is_for_restoring : 1 = false;  ///< It has submitted it, or waits for it directly.
  bool was_read : 1 = false;
  bool is_fenced : 1 = false;  ///< It counts in one of its named worker's fences.
  bool is_overdue : 1 = false;
  bool has_recipe : 1 = false;  ///< It is done, and keeps its inputs so that it could run again.
  bool is_history : 1 = false;  ///< Only its record is still needed, not its value.
  bool is_being_released : 1 = false;
  bool is_watched : 1 = false;  ///< See Graph::watch.

  [[nodiscard]] Phase current_phase() const { return phase.load(std::memory_order_acquire); }
  void enter(Phase next) { phase.store(next, std::memory_order_release); }
  [[nodiscard]] bool has_ended() const { return current_phase() >= Phase::Done; }
  [[nodiscard]] bool names_worker() const { return named_worker != CallSettings::any_worker; }

  /// With its edges and its arguments.
  [[nodiscard]] std::size_t size() const;

  /// A task with no function, which has its worker fetch its one input.
  [[nodiscard]] bool is_move() const { return callee == nullptr && input_count != 0; }

  [[nodiscard]] std::span<Edge> edges() { return {reinterpret_cast<Edge*>(this + 1), input_count}; }
  [[nodiscard]] base::MutableBytes arguments() {
    return {reinterpret_cast<std::byte*>(edges().data() + input_count), argument_size};
  }
};

using TaskList = boost::intrusive::list<Task, boost::intrusive::constant_time_size<false>>;

/// Keeps the memory of tasks that have gone for those to come, and prefetches it, since the
/// allocator and the cache misses would be a third of a task's cost. Not thread-safe.
class TaskRecycler {
 public:
  TaskRecycler() = default;
  TaskRecycler(const TaskRecycler&) = delete;
  TaskRecycler& operator=(const TaskRecycler&) = delete;
  ~TaskRecycler() { clear(); }

  /// Sets memory aside for this thread's next `Task::make`, which is likely to be of this size.
  void expect_like(const Task& task);
  std::unique_ptr<Outcome> make_outcome();
  void recycle(Task::Owner task);
  void clear();

 private:
  std::vector<void*> tasks_;
  std::size_t task_size_ = 0;
  std::vector<std::unique_ptr<Outcome>> outcomes_;
};

}  // namespace rfaas::detail
