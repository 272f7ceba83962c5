#include "rfaas/ref.hpp"

#include <fmt/core.h>

#include "base/text.hpp"
#include "rfaaslib/graph/graph.hpp"
#include "rfaaslib/graph/ref_access.hpp"

namespace rfaas::detail {

namespace {

using Kind = wire::TaskArgument::Kind;

/// A larger argument is put, so that it can be read or mapped, and does not crowd the link.
constexpr std::size_t largest_literal = 1024;

constexpr std::size_t most_task_inputs = std::size_t{1} << 24;

UntypedRef put_into(Graph& graph, const TaskParameter& literal) {
  link::Value value;
  if (literal.size <= wire::tiny_value) {
    graph.engine().check_process();
    std::array<std::byte, wire::tiny_value> bytes{};
    literal.encode(literal.object, bytes.data());
    value = link::Value(base::Bytes(bytes).first(literal.size));
  } else {
    value = graph.make_value(literal.size);
    literal.encode(literal.object, value.block()->bytes().data());
  }
  return RefAccess::of(graph.put(std::move(value)));
}

/// Writes a task's arguments and edges, in order.
class TaskWriter {
 public:
  TaskWriter(Graph& graph, Task& task)
      : graph_(graph),
        callee_(*task.callee),
        edge_(task.edges().data()),
        to_(task.arguments().data()) {}

  void add_literal(const TaskParameter& literal) {
    add_word(wire::TaskArgument{Kind::Literal, literal.size}.word());
    std::byte* const end = to_ + base::round_up(literal.size, 8);
    if (literal.size != 0) base::store(end - 8, std::uint64_t{0});
    literal.encode(literal.object, std::exchange(to_, end));
  }
  void add_ref(const UntypedRef& ref) {
    add_word(wire::TaskArgument{Kind::Value, add_edge(ref)}.word());
  }
  void add_list(const TaskParameter& list) {
    add_word(wire::TaskArgument{Kind::List, list.size}.word());
    for (std::size_t i = 0; i < list.size; ++i) add_word(add_edge(list.element(list.object, i)));
  }

 private:
  void add_word(std::uint64_t word) { base::store(std::exchange(to_, to_ + 8), word); }
  wire::ValueId add_edge(const UntypedRef& ref) {
    Task& input = RefAccess::task_of(ref);
    if (input.graph != &graph_) {
      throw Error(ErrorCode::InvalidArgument,
                  fmt::format("function {} was given a Ref of another lease: get the value and put "
                              "it into this one",
                              base::printable(callee_.name)));
    }
    edge_++->input = &input;
    return input.id;
  }

  Graph& graph_;
  const Callee& callee_;
  Edge* edge_;
  std::byte* to_;
};

Task::Owner make_task(std::span<const TaskParameter> parameters) {
  std::size_t inputs = 0;
  std::size_t bytes = 8 * parameters.size();
  for (const TaskParameter& parameter : parameters) {
    if (parameter.element != nullptr) {
      inputs += std::min(parameter.size, most_task_inputs + 1);
      bytes += 8 * parameter.size;
    } else if (parameter.encode == nullptr || parameter.size > largest_literal) {
      ++inputs;
    } else {
      bytes += base::round_up(parameter.size, 8);
    }
  }
  if (inputs > most_task_inputs) {
    throw Error(ErrorCode::InvalidArgument,
                fmt::format("a call takes at most {} Refs", most_task_inputs));
  }
  return Task::make(inputs, bytes);
}

}  // namespace

UntypedRef submit(const Function& function, std::span<const TaskParameter> parameters,
                  const CallOptions& options, std::size_t result_size) {
  Graph& graph = RefAccess::graph_of(function);
  Task::Owner task = make_task(parameters);
  task->callee = &RefAccess::callee_of(function);
  task->retries = options.retries;
  task->needs_state = options.needs_state;
  task->has_small_result = result_size <= small_value;
  if (options.worker) task->named_worker = std::min(*options.worker, CallSettings::any_worker - 1);
  if (options.timeout) task->deadline = base::soon_after(*options.timeout);

  std::vector<UntypedRef> large;
  TaskWriter writer(graph, *task);
  for (const TaskParameter& parameter : parameters) {
    if (parameter.element != nullptr) {
      writer.add_list(parameter);
    } else if (parameter.encode == nullptr) {
      writer.add_ref(*static_cast<const UntypedRef*>(parameter.object));
    } else if (parameter.size > largest_literal) {
      writer.add_ref(large.emplace_back(put_into(graph, parameter)));
    } else {
      writer.add_literal(parameter);
    }
  }
  return RefAccess::of(graph.submit(std::move(task)));
}

UntypedRef put(const Lease& lease, const TaskParameter& value) {
  return put_into(RefAccess::graph_of(lease), value);
}

void UntypedRef::keep() const noexcept { task_->refs.fetch_add(1, std::memory_order_relaxed); }

void UntypedRef::drop() noexcept {
  if (task_->refs.fetch_sub(1, std::memory_order_acq_rel) == 1) task_->graph->drop(*task_);
}

bool UntypedRef::ready() const { return wait_for({}); }

bool UntypedRef::wait_for(std::chrono::duration<double> timeout) const {
  Task& task = RefAccess::task_of(*this);
  if (task.has_ended()) return true;
  task.graph->will_wait_for(task);
  return task.graph->wait([&] { return task.has_ended(); },
                          timeout.count() <= 0 ? base::Deadline{} : base::after(timeout));
}

void UntypedRef::read(const std::function<void(std::span<const std::byte>)>& use) const {
  Task& task = RefAccess::task_of(*this);
  try {
    task.graph->read(task, use);
  } catch (const std::invalid_argument& error) {
    throw Error(ErrorCode::ProtocolError,
                std::string("a value cannot be decoded: ") + error.what());
  }
}

// --- Waiting for any.

namespace {

/// For calls of several leases, which no one thread polls for.
template <class IsReady>
std::size_t poll_for_any(std::size_t count, IsReady is_ready) {
  using namespace std::chrono_literals;
  for (std::chrono::microseconds pause = 10us;; pause = std::min<decltype(pause)>(2 * pause, 1ms)) {
    for (std::size_t place = 0; place < count; ++place) {
      if (is_ready(place)) return place;
    }
    std::this_thread::sleep_for(pause);
  }
}

void require_any(std::size_t count) {
  if (count == 0) throw Error(ErrorCode::InvalidArgument, "wait_any has nothing to wait for");
}

}  // namespace

std::size_t wait_for_any(std::span<const UntypedRef* const> refs) {
  require_any(refs.size());
  Graph* graph = RefAccess::task_of(*refs.front()).graph;
  for (const UntypedRef* ref : refs) {
    Task& task = RefAccess::task_of(*ref);
    task.graph->will_wait_for(task);
    if (task.graph != graph) graph = nullptr;
  }
  if (graph == nullptr)
    return poll_for_any(refs.size(), [&](std::size_t i) { return refs[i]->ready(); });
  std::size_t place = 0;
  const auto has_any = [&] {
    for (place = 0; place < refs.size(); ++place) {
      if (RefAccess::task_of(*refs[place]).has_ended()) return true;
    }
    return false;
  };
  if (!has_any()) graph->wait(has_any, base::never);
  return place;
}

std::size_t wait_for_any(std::span<Future* const> futures) {
  require_any(futures.size());
  std::vector<Call*> calls;
  for (Future* future : futures) {
    if (!future->valid()) throw Error(ErrorCode::InvalidArgument, "this Future holds no call");
    calls.push_back(&FutureAccess::call_of(*future));
  }
  const auto first_ended = [&] {
    return static_cast<std::size_t>(std::ranges::find_if(calls, &Call::has_ended) - calls.begin());
  };
  if (const std::size_t place = first_ended(); place < calls.size()) return place;
  Engine& engine = *calls.front()->engine;
  if (!std::ranges::all_of(calls,
                           [&](const Call* call) { return call->engine.get() == &engine; })) {
    return poll_for_any(futures.size(), [&](std::size_t i) { return futures[i]->ready(); });
  }
  engine.wait_for_any(calls);
  return first_ended();
}

}  // namespace rfaas::detail
