#include "rfaaslib/graph/task.hpp"

namespace rfaas::detail {
namespace {

/// Enough for all that a few workers have been sent.
constexpr std::size_t most_spares = 8192;
constexpr std::size_t largest_spare = 512;

/// The memory for this thread's next task, which is made outside the graph's lock.
struct NextTask {
  NextTask() = default;
  NextTask(const NextTask&) = delete;
  NextTask& operator=(const NextTask&) = delete;
  ~NextTask() { ::operator delete(std::exchange(memory, nullptr)); }

  void* memory = nullptr;
  std::size_t size = 0;
};
thread_local NextTask next_task;

std::size_t size_of_task(std::size_t inputs, std::size_t argument_bytes) {
  return sizeof(Task) + inputs * sizeof(Edge) + argument_bytes;
}

}  // namespace

Task::Owner Task::make(std::size_t inputs, std::size_t argument_bytes) {
  const std::size_t size = size_of_task(inputs, argument_bytes);
  NextTask& next = next_task;
  const bool fits = next.memory != nullptr && next.size == size;
  Owner task(new (fits ? std::exchange(next.memory, nullptr) : ::operator new(size)) Task);
  task->input_count = static_cast<std::uint32_t>(inputs);
  task->argument_size = static_cast<std::uint32_t>(argument_bytes);
  for (Edge& edge : task->edges()) std::construct_at(&edge)->consumer = task.get();
  return task;
}

void Task::Deleter::operator()(Task* task) const {
  task->~Task();
  ::operator delete(task);
}

std::size_t Task::size() const { return size_of_task(input_count, argument_size); }

void TaskRecycler::clear() {
  for (void* memory : std::exchange(tasks_, {})) ::operator delete(memory);
  outcomes_ = std::vector<std::unique_ptr<Outcome>>();
}

void TaskRecycler::expect_like(const Task& task) {
  constexpr std::size_t ahead = 2;
  if (tasks_.empty() && task.size() <= largest_spare) task_size_ = task.size();
  if (tasks_.empty()) return;
  NextTask& next = next_task;
  if (task.size() != task_size_) {
    ::operator delete(tasks_.back());  // So that a size which is out of use gives way in the end.
  } else {
    if (next.memory != nullptr) ::operator delete(next.memory);
    next.memory = tasks_.back();
    next.size = task_size_;
  }
  tasks_.pop_back();
  if (tasks_.size() >= ahead) link::prefetch(tasks_[tasks_.size() - ahead], task_size_);
}

std::unique_ptr<Outcome> TaskRecycler::make_outcome() {
  constexpr std::size_t ahead = 3;
  if (outcomes_.empty()) return std::make_unique<Outcome>();
  std::unique_ptr<Outcome> outcome = std::move(outcomes_.back());
  outcomes_.pop_back();
  if (outcomes_.size() >= ahead)
    link::prefetch(outcomes_[outcomes_.size() - ahead].get(), sizeof(Outcome));
  return outcome;
}

void TaskRecycler::recycle(Task::Owner task) {
  if (task->outcome && outcomes_.size() < most_spares) {
    std::destroy_at(task->outcome.get());
    std::construct_at(task->outcome.get());
    outcomes_.push_back(std::move(task->outcome));
  }
  if (task->size() != task_size_ || tasks_.size() == most_spares) return;
  tasks_.push_back(task.get());
  std::destroy_at(task.release());
}

}  // namespace rfaas::detail
