#include "python/native/refs.hpp"

#include <algorithm>

#include "python/native/block.hpp"
#include "python/native/waiting.hpp"
#include "rfaaslib/graph/graph.hpp"
#include "rfaaslib/graph/ref_access.hpp"

namespace rfaas::python {

using detail::RefAccess;

std::uintptr_t StoredValue::id() const { return base::address_of(&RefAccess::task_of(ref_)); }

bool StoredValue::wait(std::optional<double> timeout) const {
  if (RefAccess::task_of(ref_).has_ended()) return true;
  const base::Deadline deadline =
      timeout ? base::after(std::chrono::duration<double>(*timeout)) : base::never;
  bool has_ended = false;
  wait_interruptibly([&](base::Clock::duration time) {
    has_ended = ref_.wait_for(std::min(time, deadline - base::Clock::now()));
    return has_ended || base::Clock::now() >= deadline;
  });
  return has_ended;
}

nb::tuple StoredValue::fetch(nb::handle loads) const {
  CallBuffer copy;
  {
    const ReleasedGil released;
    ref_.read([&](base::Bytes bytes) {
      copy = CallBuffer::allocate(memory_, bytes.size());
      std::ranges::copy(bytes, copy.bytes.begin());
    });
  }
  const IncomingMessage message(copy.bytes);
  const MessageKind kind = message.head().kind;
  return nb::make_tuple(kind == MessageKind::Value    ? "value"
                        : kind == MessageKind::Broken ? "broken"
                                                      : "raised",
                        message.value(loads, {copy.bytes.data(),
                                              message.has_large_buffers() ? copy.owner : nullptr}));
}

StoredValue ValueGraph::put(nb::handle value, nb::handle dumps) const {
  const OutgoingMessage message({}, {}, value, dumps);
  detail::Graph& graph = RefAccess::graph_of(runner_);
  link::Value bytes = graph.make_value(message.size());
  message.write(bytes.block()->bytes().data());
  return {RefAccess::of(graph.put(std::move(bytes))), memory_};
}

StoredValue ValueGraph::submit(const nb::tuple& task, bool is_chunk, nb::handle dumps,
                               const nb::list& inputs) const {
  const OutgoingMessage request({.kind = is_chunk ? MessageKind::Chunk : MessageKind::Call}, {},
                                task, dumps);
  std::vector<detail::TaskParameter> parameters{
      {.object = &request, .size = request.size(), .encode = [](const void* erased, std::byte* to) {
         static_cast<const OutgoingMessage*>(erased)->write(to);
       }}};
  for (const nb::handle input : inputs) {
    parameters.push_back({.object = &nb::cast<const StoredValue&>(input).ref()});
  }
  return {detail::submit(runner_, parameters, options_, std::dynamic_extent), memory_};
}

bool ValueGraph::watch(const StoredValue& value) const {
  return RefAccess::graph_of(runner_).watch(RefAccess::task_of(value.ref()));
}

std::vector<std::uintptr_t> ValueGraph::collect() const {
  const ReleasedGil released;
  std::vector<std::uintptr_t> ids;
  for (const detail::Task* task : RefAccess::graph_of(runner_).collect_watched()) {
    ids.push_back(base::address_of(task));
  }
  return ids;
}

}  // namespace rfaas::python
