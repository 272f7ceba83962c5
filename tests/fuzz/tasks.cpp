// What the two ends of a task graph's link make of each other's records.

#include "executor/tasks/task_table.hpp"
#include "rfaaslib/graph/planner.hpp"
#include "tests/fuzz/decoders.hpp"
#include "tests/fuzz/shm_pair.hpp"

namespace rfaas::fuzz {
namespace {

/// The input is a task's arguments. The values 1 and 2 come afterwards.
bool task_arguments(Bytes input) {
  executor::TaskTable table;
  if (!passes(ErrorCode::ProtocolError, [&] { table.add({9, 0}, false, input); })) {
    require(table.pending() == 0, "a malformed task leaves no trace");
    return false;
  }
  const std::array<std::byte, 8> bytes{};
  for (const wire::ValueId id : {1U, 2U})
    table.store(id, link::Value(bytes), 0, [](wire::LinkId) {});
  if (!table.has_ready()) return false;
  executor::StartedTask task;
  table.start_next(task);
  std::size_t size = 0;
  for (const rfaas_argument& argument : task.arguments) {
    const std::span parts = argument.elements != nullptr
                                ? std::span(argument.elements, argument.size)
                                : std::span(&argument, 1);
    for (const rfaas_argument& part : parts) {
      size += std::string(static_cast<const char*>(part.data), part.size).size();
    }
  }
  require(size <= input.size(), "arguments are no larger than their encoding and their values");
  return true;
}

class IdleDriver final : public detail::Planner::Driver {
 public:
  virtual ~IdleDriver() = default;
  base::Deadline now() override { return {}; }
  std::shared_ptr<link::Block> allocate(std::size_t /*size*/) override {
    throw rdmalib::OutOfMemory("there is none");
  }
  void connect(detail::GraphWorker& /*worker*/) override {}
  void stop_executor(detail::GraphWorker& /*worker*/) override {}
  void vacated(detail::GraphWorker& /*worker*/) override {}
  void remove_fence(unsigned /*worker*/, std::uint64_t /*sequence*/) override {}
  bool has_slow_call(unsigned /*worker*/) override { return false; }
  void sent_stateful(unsigned /*worker*/) override {}
  void ended(const detail::Task& /*task*/, const wire::ReportRecord* /*report*/) override {}
};

/// The input is what a worker sends, after it has been given a chain of three tasks.
bool worker_records(Bytes input) {
  ShmPair pair;
  IdleDriver driver;
  detail::Planner planner(driver, {}, {}, true);
  detail::GraphWorker& worker = planner.worker(0);
  planner.update(worker, {.status = detail::WorkerView::Status::Serving}, true);
  const detail::Callee callee{"f"};
  detail::Task* last = nullptr;
  for (int i = 0; i < 3; ++i) {
    auto task = detail::Task::make(last != nullptr ? 1 : 0, 0);
    task->callee = &callee;
    task->retries = 1;
    task->has_refs = i == 2;
    if (last != nullptr) task->edges().front().input = last;
    last = &planner.submit(std::move(task));
  }
  planner.begin_read(*last);
  planner.advance();
  planner.on_connected(worker, std::move(pair.near));

  for (std::size_t sent = 0; sent < rdmalib::ring_slots / 2 && !input.empty(); ++sent) {
    const Bytes part = take(input, 256);
    rdmalib::Head head{};
    base::store(head.data(), static_cast<std::uint16_t>(part.size()));
    const Bytes in_head = part.first(std::min<std::size_t>(part.size(), 32));
    std::ranges::copy(in_head, &head[8]);
    pair.far->send(head, part.subspan(in_head.size()));
    worker.link->poll();
    planner.advance();
  }
  const bool accepted =
      !worker.link->failure() && last->current_phase() == detail::Task::Phase::Done;
  planner.close(Error(ErrorCode::LeaseEnded, "it is over"));
  require(last->has_ended() && planner.sent() == 0, "closing ends every task");
  planner.end_read(*last);
  planner.drop(*last);
  planner.advance();
  return accepted;
}

}  // namespace

std::vector<Decoder> task_decoders() {
  return {{"tasks", "TaskArguments", task_arguments}, {"tasks", "WorkerRecords", worker_records}};
}

}  // namespace rfaas::fuzz
