#include "executor/tasks/task_table.hpp"

namespace rfaas::executor {
namespace {

/// A record that is used again keeps room for this many words of arguments.
constexpr std::size_t kept_argument_words = 128;

/// The one decoder of a task's arguments. `on_value` also gets whether it is an element of a list.
template <class OnLiteral, class OnList, class OnValue>
bool walk_arguments(std::span<const std::uint64_t> words, OnLiteral on_literal, OnList on_list,
                    OnValue on_value) {
  using Kind = wire::TaskArgument::Kind;
  while (!words.empty()) {
    const auto [kind, number] = wire::TaskArgument::of(words.front());
    words = words.subspan(1);
    if (kind == Kind::Value) {
      on_value(number, false);
    } else if (kind == Kind::Literal && number <= words.size_bytes()) {
      on_literal(std::as_bytes(words).first(number));
      words = words.subspan((number + 7) / 8);
    } else if (kind == Kind::List && number <= words.size()) {
      on_list(number);
      for (const wire::ValueId id : words.first(number)) on_value(id, true);
      words = words.subspan(number);
    } else {
      return false;
    }
  }
  return true;
}

template <class OnValue>
bool walk_inputs(std::span<const std::uint64_t> words, OnValue on_value) {
  return walk_arguments(words, [](base::Bytes) {}, [](std::uint64_t) {}, on_value);
}

}  // namespace

template <class Record>
Record& TaskTable::Pool<Record>::take() {
  constexpr std::size_t ahead = 3;
  if (spare_.empty()) return all_.emplace_back();
  if (spare_.size() > ahead) link::prefetch(spare_[spare_.size() - 1 - ahead], sizeof(Record));
  Record& record = *spare_.back();
  spare_.pop_back();
  return record;
}

TaskTable::Entry& TaskTable::entry_of(wire::ValueId id) {
  Entry*& entry = entries_[id];
  if (entry == nullptr) {
    entry = &entry_pool_.take();
    entry->id = id;
  }
  return *entry;
}

void TaskTable::add(const wire::TaskRecord& record, bool ordered, base::Bytes arguments) {
  Pending& task = task_pool_.take();
  // The copy is checked, since a client on this host can change the original.
  task.arguments.resize(arguments.size() / 8, boost::container::default_init);
  const std::span words(task.arguments.data(), task.arguments.size());
  base::copy_bytes(std::as_writable_bytes(words).data(), arguments.data(), words.size_bytes());
  std::size_t inputs = 0;
  if (arguments.size() % 8 != 0 || !walk_inputs(words, [&](wire::ValueId, bool) { ++inputs; })) {
    task_pool_.give_back(task);
    throw Error(ErrorCode::ProtocolError, "a task has a malformed argument");
  }

  ++pending_;
  task.id = record.id;
  task.function = record.function;
  task.ordered = ordered;
  task.missing = ordered && !ordered_.empty() ? 2 : 1;
  task.result = &entry_of(task.id);
  if (ordered) ordered_.push_back(&task);
  if (newest_ != nullptr) newest_->later = &task;
  newest_ = &task;
  task.later = nullptr;
  task.inputs.resize(inputs);
  Input* input = task.inputs.data();
  walk_inputs(words, [&](wire::ValueId id, bool /*listed*/) {
    Entry& entry = entry_of(id);
    *input = {&entry, &task, entry.waiting};
    if (!entry.present) {
      entry.waiting = input;
      ++task.missing;
    }
    ++input;
  });
  supply(task);
}

const link::Value* TaskTable::find_or_await(wire::ValueId id, wire::LinkId link) {
  Entry& entry = entry_of(id);
  if (entry.present) return &entry.value;
  entry.links.push_back(link);
  return nullptr;
}

void TaskTable::free(wire::ValueId id, std::optional<wire::Epoch> unless_from) {
  constexpr wire::ValueId ahead = 8;  // Values are mostly freed in the order of their ids.
  if (const auto later = entries_.find(id + ahead); later != entries_.end()) {
    link::prefetch(later->second, sizeof(Entry));
  }
  const auto found = entries_.find(id);
  if (found == entries_.end()) return;
  Entry& entry = *found->second;
  if (!entry.present || entry.epoch == unless_from) return;
  entry.value.clear();
  entry.present = false;
  entry_pool_.give_back(entry);
  entries_.erase(found);
}

void TaskTable::start_next(StartedTask& started) {
  Pending& task = *ready_.top().second;
  ready_.pop();
  start(task, started);
}

void TaskTable::start_move(StartedTask& started) {
  Pending& task = *ready_moves_.back();
  ready_moves_.pop_back();
  start(task, started);
}

void TaskTable::start(Pending& task, StartedTask& started) {
  --pending_;
  if (task.ordered) {
    ordered_.pop_front();
    if (!ordered_.empty()) supply(*ordered_.front());
  }
  if (const Pending* next = task.later) {
    if (next->later != nullptr) link::prefetch(next->later, sizeof(Pending));
    link::prefetch(next->result, sizeof(Entry));
    for (std::size_t i = 0; i < std::min<std::size_t>(next->inputs.size(), 4); ++i) {
      link::prefetch(next->inputs[i].entry, sizeof(Entry));
    }
  }
  started.id = task.id;
  started.function = task.function;
  started.failed_input = nullptr;
  started.encoded.assign(task.arguments.data(), task.arguments.data() + task.arguments.size());
  started.arguments.clear();
  started.inputs.clear();
  started.inputs.reserve(task.inputs.size());
  // Even an empty list's elements are not null.
  if (started.elements.size() <= task.inputs.size())
    started.elements.resize(task.inputs.size() + 1);

  rfaas_argument* element = started.elements.data();
  const auto on_value = [&](wire::ValueId id, bool listed) {
    const Entry& entry = *task.inputs[started.inputs.size()].entry;
    const link::Value& value =
        entry.present && entry.id == id
            ? started.inputs.emplace_back(entry.value)
            : started.inputs.emplace_back(wire::TaskFailure{.code = ErrorCode::ProtocolError,
                                                            .message = "it was freed too early"});
    if (value.is_failure() && started.failed_input == nullptr) started.failed_input = &value;
    rfaas_argument& argument = listed ? *element++ : started.arguments.emplace_back();
    argument.data = value.bytes().data();
    argument.size = value.size();
  };
  const auto on_literal = [&](base::Bytes bytes) {
    rfaas_argument& argument = started.arguments.emplace_back();
    argument.data = bytes.data();
    argument.size = bytes.size();
  };
  const auto on_list = [&](std::uint64_t count) {
    rfaas_argument& argument = started.arguments.emplace_back();
    argument.size = count;
    argument.elements = element;
  };
  walk_arguments(started.encoded, on_literal, on_list, on_value);

  if (task.arguments.capacity() > kept_argument_words) {
    std::destroy_at(&task);
    std::construct_at(&task);
  }
  task_pool_.give_back(task);
}

std::vector<wire::ValueId> TaskTable::reset() {
  task_pool_ = {};
  pending_ = 0;
  newest_ = nullptr;
  ordered_.clear();
  ready_ = {};
  ready_moves_.clear();
  std::vector<wire::ValueId> held;
  erase_if(entries_, [&](const auto& pair) {
    Entry& entry = *pair.second;
    if (entry.present && !entry.value.is_failure()) {
      held.push_back(pair.first | (entry.value.is_mapped() ? wire::mapped_mark : 0));
      return false;
    }
    entry = {};
    entry_pool_.give_back(entry);
    return true;
  });
  return held;
}

}  // namespace rfaas::executor
