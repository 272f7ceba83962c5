// How a TaskRunner runs one task. task_waiting.cpp has when it polls, spins and sleeps.

#include "executor/tasks/task_runner.hpp"

#include <unistd.h>

#include <limits>

#include "base/os/signals.hpp"

namespace rfaas::executor {

using link::Value;

TaskRunner::TaskRunner(TaskContext& context, Host host)
    : context_(context),
      host_(std::move(host)),
      exchange_(context, host_.place),
      last_ticks_(host_.library->entries().size(), std::numeric_limits<std::int64_t>::max()),
      ticks_per_microsecond_(
          std::max<std::int64_t>(host_.meter->ticks_in(std::chrono::microseconds(1)), 1)) {
  pause_between_polls_ = 100 * ticks_per_microsecond_;
  call_.message = message_.data();
  call_.message_capacity = message_.size();
  call_.grow_output = grow_output;
  call_.executor = this;
  task_.arguments.reserve(8);  // Even with no arguments, their list is not null.
  const base::BlockedSignals blocked;
  service_ = std::thread([this] { serve_links(); });
}

TaskRunner::~TaskRunner() {
  stopping_ = true;
  service_bell_.ring();
  service_.join();
}

wire::LinkNews TaskRunner::listen_for_client(const wire::LinkOrder& order) {
  const base::Lock lock(lock_);
  return exchange_.listen_for_client(order);
}

Value TaskRunner::failure(ErrorCode code, std::string message) const {
  return Value(
      wire::TaskFailure{code, static_cast<std::uint32_t>(task_.function), std::move(message)});
}

/// Null if there is none, with the reason in `no_room_`.
std::shared_ptr<link::Block> TaskRunner::wait_for_room(std::size_t size) {
  try {
    while (true) {
      if (auto block = exchange_.allocate_result(size)) return block;
      if (!exchange_.poll()) sleep_on_links(-1, base::never);
    }
  } catch (const std::bad_alloc& error) {
    no_room_ = error.what();
    return nullptr;
  }
}

int TaskRunner::grow_output(rfaas_call* call, std::uint64_t size) {
  TaskRunner& self = *static_cast<TaskRunner*>(call->executor);
  self.take_over();
  self.grown_output_ = self.wait_for_room(size);
  self.lock_.unlock();
  if (!self.grown_output_) return 1;
  call->output = self.grown_output_->bytes().data();
  call->output_capacity = size;
  return 0;
}

Value TaskRunner::take_result() {
  const std::size_t size = call_.output_size;
  if (size > (grown_output_ ? grown_output_->bytes().size() : output_.size())) {
    return failure(ErrorCode::FunctionFailed, "its result is larger than its output");
  }
  if (grown_output_) return {grown_output_, size};
  if (size <= wire::tiny_value) return Value(base::Bytes(output_).first(size));
  auto block = wait_for_room(size);
  if (!block) return {};
  std::memcpy(block->bytes().data(), output_.data(), size);
  return {std::move(block), size};
}

/// The lock is free while the function runs.
Value TaskRunner::run_function(wire::ReportRecord& report) {
  constexpr std::int64_t slow_microseconds = 100;
  const std::vector<FunctionEntry>& entries = host_.library->entries();
  if (task_.function >= entries.size() || entries[task_.function].signature() == nullptr) {
    return failure(ErrorCode::InvalidArgument, "it is not a typed function");
  }
  const rfaas_function* function = entries[task_.function].checked;
  call_.arguments = task_.arguments.data();
  call_.argument_count = task_.arguments.size();
  call_.output = output_.data();
  call_.output_capacity = output_.size();
  call_.output_size = 0;
  call_.state = nullptr;
  message_[0] = '\0';

  std::int64_t& last_ticks = last_ticks_[task_.function];
  bool needs_service = false;
  if (last_ticks > slow_microseconds * ticks_per_microsecond_) {
    exchange_.flush_reports();
    needs_service = exchange_.needs_polling();
  }
  constexpr auto relaxed = std::memory_order_relaxed;
  wire::WorkerStatus& status = *host_.status;
  status.tasks_started.store(status.tasks_started.load(relaxed) + 1, relaxed);
  status.highest_task.store(std::max(status.highest_task.load(relaxed), task_.id), relaxed);
  status.running_task.store(task_.id, relaxed);
  host_.meter->count_call();
  lock_.unlock();
  if (needs_service) {
    service_wanted_ = true;
    service_bell_.ring();
  }

  if (context_.order.application.traced)
    report.started = base::Clock::now().time_since_epoch().count();
  const std::int64_t start = ticks();
  int failed = function->state != nullptr ? host_.bind_state(*function->state, call_) : 0;
  if (failed == 0) failed = function->run(&call_);
  // A function that forks returns twice, and only one of the two may go on.
  if (process_.inherited()) ::_exit(0);
  const std::int64_t end = ticks();

  status.running_task.store(0, relaxed);
  take_over();
  host_.meter->count_run(start, end);
  last_ticks = end - start;
  const double nanoseconds = static_cast<double>(last_ticks) * status.tick_ns.load(relaxed);
  report.duration = std::max<std::int64_t>(static_cast<std::int64_t>(nanoseconds), 0);

  Value result = failed == 0 ? take_result() : Value();
  grown_output_.reset();
  if (no_room_) return failure(ErrorCode::OutOfMemory, *std::exchange(no_room_, std::nullopt));
  if (failed == 0) return result;
  return failure(ErrorCode::FunctionFailed,
                 {message_.data(), ::strnlen(message_.data(), message_.size())});
}

void TaskRunner::run_next() {
  exchange_.start_next(task_);
  wire::ReportRecord report{.duration = -1};
  Value result;
  if (task_.failed_input != nullptr) {
    result = *task_.failed_input;
  } else {
    result = run_function(report);
  }
  if (report.duration < 0) host_.meter->count_polling(ticks());  // Time must go on.
  exchange_.finish(result, report);
  task_.inputs.clear();
  const std::int64_t now = host_.meter->last_tick();
  if (exchange_.unreported() == 1) oldest_report_ = now;
  report_if_due(now);
}

}  // namespace rfaas::executor
