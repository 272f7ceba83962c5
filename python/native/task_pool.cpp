#include "python/native/task_pool.hpp"

#include "python/native/errors.hpp"
#include "rfaaslib/calls/typed_call.hpp"
#include "rfaaslib/threads.hpp"

namespace rfaas::python {
namespace {

using detail::Call;
using detail::Dispatcher;

/// A request is a typed call's only argument, after the count of arguments and its size.
constexpr std::size_t request_offset = 2 * sizeof(wire::ArgumentSize);

PoolTask& task_of(const Call& call) { return *reinterpret_cast<PoolTask*>(call.place); }

}  // namespace

TaskPool::TaskPool(std::shared_ptr<Lease> lease, nb::handle hooks, std::optional<double> timeout,
                   unsigned retries)
    : lease_(std::move(lease)),
      runner_(lease_->function("python")),
      engine_(detail::FunctionAccess::engine_of(runner_)),
      memory_(lease_->pool()),
      shares_memory_(lease_->transport() == Transport::Shm),
      hooks_(nb::borrow(hooks)),
      future_type_(hooks.attr("future_type")),
      dumps_(hooks.attr("dumps")),
      loads_(hooks.attr("loads")),
      functions_(hooks.attr("describe"), detail::FunctionAccess::callee_of(runner_)),
      retries_(retries) {
  using Seconds = std::chrono::duration<double>;
  if (timeout && base::after(Seconds(*timeout)) != base::never) {
    // It is as if one call were always under way, so no time counts while a task waits its turn.
    timeout_ = {.length = std::chrono::ceil<base::Clock::duration>(Seconds(*timeout)),
                .under_way = 1};
  }
  engine_->update(
      [this](Dispatcher& dispatcher) { dispatcher.announce_kept_results(&collected_); });
}

// --- Starting tasks.

void TaskPool::require_open() const {
  engine_->check_process();
  if (closed_ || broken_) raise_in_python(hooks_.attr("refusal")());
}

nb::object TaskPool::submit(nb::handle function, nb::handle arguments, nb::handle keywords) {
  require_open();
  try {
    return start(MessageKind::Call, function, arguments,
                 PyDict_Size(keywords.ptr()) == 0 ? nb::none() : keywords, nullptr);
  } catch (const nb::python_error& error) {
    if (!error.matches(PyExc_Exception)) throw;
    require_open();
    return hooks_.attr("submit_otherwise")(error.value(), function, arguments, keywords);
  }
}

nb::tuple TaskPool::submit_chunk(nb::handle function, const nb::tuple& columns) {
  std::size_t size = 0;
  const nb::object future = start(MessageKind::Chunk, function, columns, nb::none(), &size);
  return nb::make_tuple(future, size);
}

nb::object TaskPool::start(MessageKind kind, nb::handle function, nb::handle arguments,
                           nb::handle keywords, std::size_t* request_size) {
  sweep();
  const FunctionCache::Entry entry = functions_.find(function);
  const bool is_apart = entry.pickle.is_valid();
  const OutgoingMessage request(
      {.kind = kind, .may_be_changed = retries_ == 0, .function_id = entry.id},
      is_apart ? bytes_of(entry.pickle) : base::Bytes(),
      is_apart ? nb::make_tuple(arguments, keywords)
               : nb::make_tuple(arguments, keywords, function),
      dumps_);
  if (request_size != nullptr) *request_size = request.size();

  // Pickling and a long copy let other threads run, and one of those may close the pool.
  require_open();
  const nb::object task_object = nb::cast(PoolTask(shared_from_this()));
  PoolTask& task = *nb::inst_ptr<PoolTask>(task_object);
  task.callee_ = entry.callee;
  task.retries_ = retries_;
  const std::size_t size = request_offset + request.size();
  task.input_ = request.size() >= large_message
                    ? CallBuffer::allocate_pages(*memory_, size, request_offset)
                    : CallBuffer::allocate(*memory_, size);
  base::store<wire::ArgumentSize>(task.input_.bytes.data(), 1);
  base::store<wire::ArgumentSize>(&task.input_.bytes[sizeof(wire::ArgumentSize)], request.size());
  request.write(task.input_.bytes.data() + request_offset);
  nb::object future = checked(PyBaseObject_Type.tp_new(
      reinterpret_cast<PyTypeObject*>(future_type_.ptr()), nb::tuple().ptr(), nullptr));
  nb::setattr(future, task_name_, task_object);

  const std::size_t items = kind == MessageKind::Chunk ? nb::len(nb::object(arguments[0])) : 1;
  require_open();
  try {
    task.output_ = CallBuffer::allocate(*memory_, expected_size(task, items));
  } catch (const std::bad_alloc&) {
    task.output_ = CallBuffer::allocate(*memory_, detail::small_call_size);
  }
  send(task);
  task.future_ = future;
  pending_.push_back(task);
  return future;
}

/// A result that fits needs no second round trip, and on shm no second copy. There, room that stays
/// untouched costs only addresses, but a long queue could use up all that the pool may have.
std::size_t TaskPool::expected_size(const PoolTask& task, std::size_t items) const {
  constexpr std::size_t per_item = 32;
  constexpr std::size_t slack = 4096;
  constexpr std::size_t most_reserved = std::size_t{2} << 30;
  std::size_t usual = task.callee_->usual_result_size.load(std::memory_order_relaxed);
  if (usual * pending_.size() > most_reserved && pending_.size() >= workers()) usual = 0;
  const std::size_t input = task.input_.bytes.size();
  std::size_t size = std::max(usual + usual / 16, detail::small_call_size);
  if (items > 1) size += items * per_item;
  if (shares_memory_ && input > slack) size = std::max(size, input + slack);
  return size;
}

void TaskPool::send(PoolTask& task) {
  task.call_ = &detail::Engine::submit(
      engine_, *task.callee_, task.input_.bytes, task.output_.bytes, {.retries = task.retries_},
      {.map_timeout = timeout_ ? &*timeout_ : nullptr, .operation = wire::Operation::TypedCall});
  task.call_->place = reinterpret_cast<std::size_t>(&task);
}

/// Polls, and frees what ended tasks no longer need, though nobody has asked for their results.
void TaskPool::sweep() {
  for (int turn = 0; turn < 2 && !pending_.empty(); ++turn) {
    PoolTask& task = pending_.front();
    pending_.shift_forward();
    if (task.holder_ != PoolTask::Holder::Nobody) continue;
    if (!(turn == 0 ? engine_->poll(*task.call_) : task.call_->has_ended())) continue;
    if (Py_REFCNT(task.future_.ptr()) == 1 || detail::has_kept_result(*task.call_)) {
      finish(task);
    } else {
      task.input_ = {};
    }
  }
}

// --- Completing them.

/// Python runs a signal's handler in the middle of any code, such as the unpickling of a result.
/// What that raises belongs to the thread and not to the task, so the collector starts over.
void TaskPool::finish(PoolTask& task) {
  const std::shared_ptr<TaskPool> self = task.pool_;
  const nb::object future = task.future_;  // This keeps the task.
  const bool is_collector = task.holder_ == PoolTask::Holder::Collector;
  task.holder_ = PoolTask::Holder::Finisher;
  try {
    if (!complete_or_fail(task, future, is_collector)) return;
  } catch (const nb::python_error& error) {
    if (!is_collector) {
      hand_to_collector(task);
      throw;
    }
    set_exception(task, future, error.value());
  }
  recycle(*std::exchange(task.call_, nullptr));
  task.input_ = task.output_ = {};
  task.future_ = {};
  pending_.erase(pending_.iterator_to(task));
  if (closed_ && pending_.empty()) wake_collector();
}

/// False if the task is running again.
bool TaskPool::complete_or_fail(PoolTask& task, nb::handle future, bool is_collector) {
  nb::object raised;
  try {
    const bool is_here = task.call_->state.result_size <= task.output_.bytes.size();
    if (!is_here && detail::has_kept_result(*task.call_) && !fetch(task)) return false;
    if (!task.withdrawn_) complete(task, future);
    return true;
  } catch (const nb::python_error& error) {
    if (!is_collector && !error.matches(PyExc_Exception)) throw;
    raised = nb::borrow(error.value());
  } catch (const Error& error) {
    raised = to_python(error);
  } catch (const std::bad_alloc& error) {
    raised = to_python(Error(ErrorCode::OutOfMemory, error.what()));
  } catch (const std::exception& error) {
    raised = to_python(Error(ErrorCode::ProtocolError, error.what()));
  }
  set_exception(task, future, raised);
  return true;
}

/// False if the result went with its worker, and the task is running again.
bool TaskPool::fetch(PoolTask& task) {
  Call& call = *task.call_;
  try {
    const ReleasedGil released;
    CallBuffer output;
    detail::fetch_kept(call, base::never, [&](std::size_t size) {
      output = CallBuffer::allocate(*memory_, size);
      return output.bytes;
    });
    task.output_ = std::move(output);
    return true;
  } catch (const Error& error) {
    if (error.code() != ErrorCode::ExecutorLost || call.state.retries_used >= task.retries_) throw;
  }
  task.retries_ -= call.state.retries_used + 1;
  send(task);
  recycle(call);
  hand_to_collector(task);
  return false;
}

void TaskPool::complete(PoolTask& task, nb::handle future) {
  if (task.call_->error) throw Error(*task.call_->error);
  const base::Bytes bytes = task.output_.bytes.first(task.call_->state.result_size);
  detail::note_result_size(*task.callee_, bytes.size());
  task.input_ = {};
  const IncomingMessage message(bytes);
  const bool stays = message.has_large_buffers() && bytes.size() >= task.output_.bytes.size() / 2;
  const nb::object value =
      message.value(loads_, {bytes.data(), stays ? task.output_.owner : nullptr});
  if (message.head().kind != MessageKind::Value) {
    fail(task, future, message, value);
  } else if (task.observed_) {
    hooks_.attr("succeed")(future, value);
  } else {
    nb::setattr(future, result_name_, value);
    nb::setattr(future, state_name_, finished_);
    task.succeeded_ = true;
  }
}

void TaskPool::fail(const PoolTask& task, nb::handle future, const IncomingMessage& message,
                    nb::handle description) {
  const bool breaks = message.head().kind == MessageKind::Broken;
  const nb::object error =
      hooks_.attr(breaks ? "initializer_failed" : "raised")(future, *description);
  broken_ = broken_ || breaks;
  set_exception(task, future, error);
}

void TaskPool::set_exception(const PoolTask& task, nb::handle future, nb::handle error) {
  if (task.observed_) {
    hooks_.attr("fail")(future, error);
  } else {
    nb::setattr(future, "_exception", error);
    nb::setattr(future, state_name_, finished_);
  }
}

// --- The collector.

void TaskPool::hand_to_collector(PoolTask& task) {
  task.holder_ = PoolTask::Holder::Collector;
  engine_->update(
      [&](Dispatcher& dispatcher) { dispatcher.completions().forward(*task.call_, collected_); });
}

/// A worker that keeps a result takes no other call until that has been fetched.
void TaskPool::hand_over_kept() {
  const auto calls =
      engine_->update([](Dispatcher& dispatcher) { return dispatcher.kept_results(); });
  for (const Call* call : calls) {
    if (task_of(*call).holder_ == PoolTask::Holder::Nobody) hand_to_collector(task_of(*call));
  }
}

void TaskPool::wake_collector() {
  engine_->update([this](Dispatcher& dispatcher) { dispatcher.completions().wake(collected_); });
}

void TaskPool::collect() {
  while (!closed_ || !pending_.empty() || !holders_.empty()) {
    detail::CallList ended = engine_->update(
        [this](Dispatcher& /*dispatcher*/) { return detail::Completions::collect(collected_); });
    hand_over_kept();
    if (ended.empty()) {
      const ReleasedGil released;
      detail::sleep_while(&collected_.signal, 0, base::never);
    }
    while (!ended.empty()) {
      PoolTask& task = task_of(ended.front());
      ended.pop_front();
      finish(task);
    }
  }
  engine_->update([](Dispatcher& dispatcher) { dispatcher.announce_kept_results(nullptr); });
  functions_.close();
  std::shared_ptr<Lease> lease = std::move(lease_);
  const std::optional<rdmalib::MemoryPool> memory = std::exchange(memory_, std::nullopt);
  const ReleasedGil released;
  lease->release();
  lease.reset();
  memory->trim();  // Results that are still in use keep the pool.
}

ValueGraph TaskPool::graph() const {
  require_open();
  CallOptions options{.retries = retries_};
  if (timeout_) options.timeout = timeout_->length;
  return {runner_, *memory_, options};
}

void TaskPool::hold(std::uint64_t holder) {
  require_open();
  holders_.insert(holder);
}

void TaskPool::let_go(std::uint64_t holder) {
  if (holders_.erase(holder) != 0 && holders_.empty() && closed_) wake_collector();
}

nb::list TaskPool::pending() {
  nb::list futures;
  for (const PoolTask& task : pending_) futures.append(task.future_);
  return futures;
}

void TaskPool::close() {
  if (std::exchange(closed_, true)) return;
  for (PoolTask& task : pending_) {
    if (task.holder_ == PoolTask::Holder::Nobody) hand_to_collector(task);
  }
  wake_collector();
}

void TaskPool::release() {
  std::shared_ptr<Lease> lease = lease_;
  const ReleasedGil released;
  if (lease) std::exchange(lease, nullptr)->release();
}

}  // namespace rfaas::python
