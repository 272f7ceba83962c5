#include "executor/tasks/task_table.hpp"

namespace rfaas::executor {
namespace {

/// A record that is used again keeps this much room for arguments.
constexpr std::size_t kept_argument_bytes = 1024;

/// The one decoder of a task's arguments. `on_value` also gets whether it is an element of a list.
template <class OnLiteral, class OnList, class OnValue>
void walk_arguments(rdmalib::Bytes bytes, OnLiteral on_literal, OnList on_list, OnValue on_value) {
  using Kind = wire::TaskArgument::Kind;
  while (!bytes.empty()) {
    const auto [kind, number] = wire::TaskArgument::of(wire::take<std::uint64_t>(bytes));
    if (kind == Kind::Value) {
      on_value(number, false);
    } else if (kind == Kind::Literal && rdmalib::round_up(number, 8) <= bytes.size()) {
      on_literal(bytes.first(number));
      bytes = bytes.subspan(rdmalib::round_up(number, 8));
    } else if (kind == Kind::List && number <= bytes.size() / sizeof(wire::ValueId)) {
      on_list(number);
      for (std::uint64_t i = 0; i < number; ++i) on_value(wire::take<wire::ValueId>(bytes), true);
    } else {
      throw Error(ErrorCode::ProtocolError, "a task has a malformed argument");
    }
  }
}

template <class OnValue>
void walk_inputs(rdmalib::Bytes bytes, OnValue on_value) {
  walk_arguments(bytes, [](rdmalib::Bytes) {}, [](std::uint64_t) {}, on_value);
}

}  // namespace

TaskTable::Entry& TaskTable::entry_of(wire::ValueId id) {
  Entry*& entry = entries_[id];
  if (entry != nullptr) return *entry;
  if (spare_entries_.empty()) return *(entry = &entry_storage_.emplace_back());
  entry = spare_entries_.back();
  spare_entries_.pop_back();
  return *entry;
}

void TaskTable::add(const wire::TaskRecord& record, bool ordered, rdmalib::Bytes arguments) {
  if (spare_.empty()) spare_.push_back(&tasks_.emplace_back());
  PendingTask& task = *spare_.back();
  // The copy is checked, since a client on this host can change the original.
  task.arguments.assign(arguments.begin(), arguments.end());
  task.inputs = task.listed = 0;
  walk_inputs(task.arguments, [&](wire::ValueId /*id*/, bool listed) {
    ++task.inputs;
    task.listed += listed ? 1 : 0;
  });

  spare_.pop_back();
  task.id = record.id;
  task.function = record.function;
  task.ordered = ordered;
  task.missing = ordered && !ordered_.empty() ? 2 : 1;
  if (ordered) ordered_.push_back(&task);
  walk_inputs(task.arguments, [&](wire::ValueId id, bool /*listed*/) {
    Entry& entry = entry_of(id);
    if (entry.present) return;
    entry.waiting.push_back(&task);
    ++task.missing;
  });
  supply(task);
}

TaskTable::Links TaskTable::store(wire::ValueId id, const link::Value& value, wire::Epoch epoch) {
  Entry& entry = entry_of(id);
  entry.value = value;
  entry.present = true;
  entry.epoch = epoch;
  for (PendingTask* task : entry.waiting) supply(*task);
  entry.waiting.clear();
  Links links = std::move(entry.links);
  entry.links.clear();
  return links;
}

const link::Value* TaskTable::find_or_await(wire::ValueId id, wire::LinkId link) {
  Entry& entry = entry_of(id);
  if (entry.present) return &entry.value;
  entry.links.push_back(link);
  return nullptr;
}

void TaskTable::free(wire::ValueId id, std::optional<wire::Epoch> unless_from) {
  const auto found = entries_.find(id);
  if (found == entries_.end()) return;
  Entry& entry = *found->second;
  if (!entry.present || entry.epoch == unless_from) return;
  entry.value = {};
  entry.present = false;
  spare_entries_.push_back(&entry);
  entries_.erase(found);
}

void TaskTable::start_next(StartedTask& started) {
  PendingTask& task = *ready_.top().second;
  ready_.pop();
  spare_.push_back(&task);
  if (task.ordered) {
    ordered_.pop_front();
    if (!ordered_.empty()) supply(*ordered_.front());
  }
  started.id = task.id;
  started.function = task.function;
  started.failed_input = nullptr;
  started.encoded.swap(task.arguments);
  if (task.arguments.capacity() > kept_argument_bytes) task.arguments = std::vector<std::byte>();
  started.arguments.clear();
  started.inputs.clear();
  started.elements.clear();
  started.inputs.reserve(task.inputs);
  started.elements.reserve(task.listed + 1);  // Even an empty list's elements are not null.

  const auto on_value = [&](wire::ValueId id, bool listed) {
    const auto found = entries_.find(id);
    const link::Value& value =
        found != entries_.end() && found->second->present
            ? started.inputs.emplace_back(found->second->value)
            : started.inputs.emplace_back(wire::TaskFailure{.code = ErrorCode::ProtocolError,
                                                            .message = "it was freed too early"});
    if (value.is_failure() && started.failed_input == nullptr) started.failed_input = &value;
    (listed ? started.elements : started.arguments)
        .push_back({value.bytes().data(), value.size(), nullptr});
  };
  walk_arguments(
      started.encoded,
      [&](rdmalib::Bytes bytes) {
        started.arguments.push_back({bytes.data(), bytes.size(), nullptr});
      },
      [&](std::uint64_t count) {
        started.arguments.push_back(
            {nullptr, count, started.elements.data() + started.elements.size()});
      },
      on_value);
}

std::vector<wire::ValueId> TaskTable::reset() {
  tasks_.clear();
  spare_.clear();
  ordered_.clear();
  ready_ = {};
  std::vector<wire::ValueId> held;
  erase_if(entries_, [&](const auto& pair) {
    Entry& entry = *pair.second;
    if (entry.present && !entry.value.is_failure()) {
      held.push_back(pair.first | (entry.value.is_mapped() ? wire::mapped_mark : 0));
      return false;
    }
    entry = {};
    spare_entries_.push_back(&entry);
    return true;
  });
  return held;
}

}  // namespace rfaas::executor
