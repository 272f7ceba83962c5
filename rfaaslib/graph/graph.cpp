// How tasks and values enter and leave a Graph. graph_progress.cpp has the waiting.

#include "rfaaslib/graph/graph.hpp"

#include "base/text.hpp"
#include "rdmalib/buffer.hpp"
#include "rdmalib/memory/area.hpp"
#include "rfaaslib/threads.hpp"

namespace rfaas::detail {
namespace {

class PoolBlock final : public link::Block {
 public:
  explicit PoolBlock(rdmalib::Buffer<std::byte> buffer)
      : Block(buffer), buffer_(std::move(buffer)) {}

  const rdmalib::Region* region_in(rdmalib::Domain& domain) override {
    if (!area_) area_ = rdmalib::find_area(buffer_, rdmalib::Access::RemoteRead);
    return area_ ? area_->region_in(domain) : nullptr;
  }

 private:
  rdmalib::Buffer<std::byte> buffer_;
  std::shared_ptr<rdmalib::Area> area_;
};

/// For a value that travels inside records.
class PlainBlock final : public link::Block {
 public:
  explicit PlainBlock(std::vector<std::byte> bytes) : Block(bytes), bytes_(std::move(bytes)) {}

 private:
  std::vector<std::byte> bytes_;
};

std::shared_ptr<link::Block> block_in(const rdmalib::MemoryPool& pool, std::size_t size) {
  if (size <= wire::inline_value) return std::make_shared<PlainBlock>(std::vector<std::byte>(size));
  return std::make_shared<PoolBlock>(rdmalib::Buffer<std::byte>(pool, size));
}

}  // namespace

Graph::Graph(const std::shared_ptr<Engine>& engine, Settings settings)
    : engine_(*engine),
      owner_(engine),
      peer_timeout_(settings.peer_timeout),
      reserve_descriptors_(std::move(settings.reserve_descriptors)),
      planner_(*this, settings.options, settings.peer_timeout, is_traced_),
      pool_(std::move(settings.pool)) {}

void Graph::start() {
  try {
    if (!leaders_bell_) leaders_bell_.emplace();
    if (!progress_bell_) progress_bell_.emplace();
  } catch (const std::system_error& error) {
    throw Error(ErrorCode::SystemError, error.what());
  }
  if (!progress_thread_.joinable()) {
    progress_thread_ = start_thread("rfaas-graph", [this] { make_progress(); });
  }
  connector_thread_ = start_thread("rfaas-connector", [this] { connect_workers(); });
  engine_.update([this](Dispatcher& dispatcher) {
    dispatcher.on_workers_changed = [this] {
      workers_changed_ = true;
      wake_connector();
    };
  });
  started_ = true;
}

inline void Graph::enter() {
  if (closed_) throw Error(*closed_);
  if (!started_) [[unlikely]] {
    start();
  }
  if (workers_changed_.load(std::memory_order_relaxed)) [[unlikely]] {
    follow_workers();
  }
  note_activity();
}

/// A burst of small tasks shares its messages. What is held back leaves when any thread waits or
/// polls, or else with the progress thread's next look.
void Graph::flush(bool all) {
  constexpr std::size_t few_tasks = 4;
  constexpr std::size_t many_tasks = 128;
  constexpr auto burst = std::chrono::microseconds(100);
  constexpr unsigned submits_per_look = 8;
  const auto is_fed = [](const GraphWorker* worker) {
    return worker->link && worker->sent > few_tasks;
  };
  if (planner_.unflushed().empty() || (!all && submits_ % submits_per_look != 0 &&
                                       std::ranges::all_of(planner_.unflushed(), is_fed))) {
    return;
  }
  const base::Deadline now = base::Clock::now();
  std::erase_if(planner_.unflushed(), [&](GraphWorker* worker) {
    if (!all && is_fed(worker) && worker->link->unsent() < rdmalib::max_body_size &&
        (worker->sent > many_tasks || now - worker->last_flush < burst)) {
      return false;
    }
    if (worker->link) worker->link->flush();
    worker->is_unflushed = false;
    worker->last_flush = now;
    return true;
  });
}

void Graph::advance(bool flush_all) {
  planner_.advance();
  flush(flush_all);
  if (std::exchange(events_seen_, planner_.events()) == planner_.events()) return;
  if (followers_ != 0) changed_.notify_all();
  if (std::exchange(leader_sleeps_, false)) leaders_bell_->ring();
}

Task& Graph::hand_out(Task& task) {
  task.graph = this;
  task.refs.store(1, std::memory_order_relaxed);
  task.has_refs = true;
  if (referenced_++ == 0) kept_ = owner_.lock();
  return task;
}

std::shared_ptr<link::Block> Graph::allocate(std::size_t size) {
  return block_in(pool_.value(), size);
}

link::Value Graph::make_value(std::size_t size) {
  engine_.check_process();
  Lock lock(mutex_);
  if (closed_) throw Error(*closed_);
  planner_.check_room_to_put(size);
  const rdmalib::MemoryPool pool = pool_.value();
  lock.unlock();
  try {
    return {block_in(pool, size), size};
  } catch (const std::bad_alloc& error) {
    throw Error(ErrorCode::OutOfMemory, error.what());
  }
}

Task& Graph::put(link::Value value) {
  const Lock lock(mutex_);
  enter();
  return hand_out(planner_.put(std::move(value)));
}

Task& Graph::submit(Task::Owner task) {
  constexpr unsigned submits_per_poll = 256;
  engine_.check_process();
  if (this_caller.restoring == &engine_) [[unlikely]] {
    task->restores = task->is_from_callback = true;
    if (!task->names_worker()) task->named_worker = this_caller.restoring_worker;
  }
  const Lock lock(mutex_);
  if (closed_) return hand_out(planner_.refuse(std::move(task), *closed_));
  enter();
  if (task->names_worker()) add_fence(*task);
  Task& submitted = hand_out(planner_.submit(std::move(task)));
  if (is_traced_) [[unlikely]] {
    submitted_at_.emplace(submitted.id, now());
  }
  if (++submits_ % submits_per_poll == 0) {
    poll();
  } else {
    advance(false);
  }
  return submitted;
}

void Graph::drop(Task& task) noexcept {
  if (engine_.inherited()) return;  // It is the parent's.
  std::shared_ptr<Engine> last;     // It may take this object with it.
  const Lock lock(mutex_);
  if (planner_.drop(task)) {
    advance(false);
    if (!planner_.unflushed().empty()) note_activity();
  }
  if (--referenced_ == 0) last = std::move(kept_);
}

void Graph::will_wait_for(Task& task) {
  if (this_caller.restoring != &engine_) return;
  const Lock lock(mutex_);
  planner_.add_for_restoring(task);
}

std::shared_ptr<const Error> Graph::end_restoring() {
  Lock lock(mutex_);
  std::shared_ptr<const Error> failure;
  if (planner_.for_restoring().empty()) return failure;
  for (const Task* task : planner_.for_restoring()) {
    if (!task->is_from_callback) continue;
    if (!task->has_ended()) wait(lock, [&] { return task->has_ended(); }, base::never);
    if (!failure && !task->was_read) failure = task->outcome->error;
  }
  planner_.end_restoring();
  advance(true);
  return failure;
}

void Graph::read(Task& task, const std::function<void(base::Bytes)>& use) {
  engine_.check_process();
  will_wait_for(task);
  Lock lock(mutex_);
  const auto is_here = [&] {
    const Task::Phase phase = task.current_phase();
    return phase == Task::Phase::Failed ||
           (phase == Task::Phase::Done && (task.outcome->is_stored || task.outcome->is_fetched));
  };
  planner_.begin_read(task);
  if (!is_here()) wait(lock, is_here, base::never);

  std::exception_ptr failure;
  link::Value value = task.outcome->value;
  if (task.current_phase() == Task::Phase::Failed) {
    failure = std::make_exception_ptr(*task.outcome->error);
  } else if (value.is_failure()) {
    const auto reason = wire::decode<wire::TaskFailure>(value.bytes());
    failure = std::make_exception_ptr(
        Error(ErrorCode::OutOfMemory, "cannot fetch a value: " + base::printable(reason.message)));
  } else {
    lock.unlock();
    try {
      use(value.bytes());
    } catch (...) {
      failure = std::current_exception();
    }
    lock.lock();
  }
  value = {};  // Under the lock, since a mapping belongs to a link.
  planner_.end_read(task);
  if (!planner_.unflushed().empty()) flush(true);
  if (failure) std::rethrow_exception(failure);
}

void Graph::close(const Error& reason) {
  const Lock one_at_a_time(closing_);
  {
    const Lock lock(mutex_);
    if (closed_) return;
    if (started_) poll();
    closed_ = reason;
    for (const auto& worker : planner_.workers()) {
      if (worker->is_held && (worker->sent == 0 || !worker->is_connected)) vacated(*worker);
    }
    planner_.close(reason);
    advance(true);
    if (progress_bell_) progress_bell_->ring();
    openings_.clear();
    descriptors_.clear();
    pool_.reset();
  }
  wake_connector();
  for (std::thread* thread : {&progress_thread_, &connector_thread_}) {
    if (thread->joinable()) thread->join();
  }
  const Lock lock(mutex_);
  progress_bell_.reset();
  if (!has_leader_) leaders_bell_.reset();
}

}  // namespace rfaas::detail
