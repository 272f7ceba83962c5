#include "executor/worker.hpp"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <limits>

#include "base/text.hpp"
#include "executor/affinity.hpp"
#include "executor/argument_list.hpp"
#include "executor/tasks/task_runner.hpp"
#include "rdmalib/out_of_memory.hpp"
#include "rfaas/function.hpp"

namespace rfaas::executor {
namespace {

using namespace std::chrono_literals;
using base::Bytes;
using base::Clock;
using base::MutableBytes;
using wire::Operation;
using wire::Status;

/// A function is brief once this many runs in a row took less than this.
constexpr std::uint8_t runs_to_be_brief = 4;
constexpr auto brief_time = 20us;

constexpr std::size_t body_alignment = 16;

std::size_t alignment_of(const FunctionEntry& entry) {
  return entry.checked != nullptr ? entry.checked->alignment : alignof(std::max_align_t);
}

void migrate_as_told(const Part& list) {
  std::array<wire::Cpu, rdmalib::max_body_size / sizeof(wire::Cpu)> cpus;  // NOLINT(*-member-init)
  const std::size_t count = list.bytes != nullptr ? list.size / sizeof(wire::Cpu) : 0;
  if (count == 0) return;
  std::memcpy(cpus.data(), list.bytes, count * sizeof(wire::Cpu));
  migrate(cpus[0], std::span(cpus).subspan(1, count - 1));
}

}  // namespace

Worker::Worker(std::uint32_t index) : activity_(index) {
  call_.message = message_.data();
  call_.message_capacity = message_.size();
}

Worker::~Worker() = default;

// --- Replying.

inline wire::Reply Worker::reply(Status status, std::size_t size, bool brief) const {
  return {status, static_cast<std::uint8_t>(number_), brief, cpu_, size, buffers_.offered_input()};
}

inline wire::Reply Worker::timed(wire::Reply reply) {
  if (run_started_ == 0ns) [[likely]] {
    return reply;
  }
  reply.started = std::exchange(run_started_, {}).count();
  reply.duration = static_cast<float>(Clock::now().time_since_epoch().count() - reply.started);
  return reply;
}

inline void Worker::send(const wire::Reply& reply, Bytes body) {
  connection_->send(reply.head(), body);
  if (held_ != 0) [[unlikely]] {
    held_ = 0;
    control_->end_holding();
  }
}

/// The reply leaves with those of the requests that are already here. If one of their functions
/// turns out to be slow after all, the main thread sends it.
inline void Worker::hold(const wire::Reply& reply, Bytes body) {
  connection_->post(reply.head(), body);
  if (!control_->holds_replies()) control_->begin_holding(*connection_);
  if (++held_ == wire::batch_size) flush();
}

void Worker::flush() {
  connection_->flush();
  held_ = 0;
  control_->end_holding();
}

[[gnu::noinline]] void Worker::send_failure(Status status, std::string_view message) {
  send(timed(reply(status)), std::as_bytes(std::span(message.substr(0, message_.size()))));
}

/// For a result that did not fit, whether the function said so or wrote on regardless.
[[gnu::noinline]] void Worker::send_no_result(std::size_t capacity) {
  send(timed(
      reply(call_.output_size > capacity ? Status::TooSmall : Status::Overrun, call_.output_size)));
}

// --- Answering.

/// Sets the call's state, which the first call that needs it makes. Returns 0 unless that fails.
int Worker::bind_state(const rfaas_state& callbacks, rfaas_call& call) {
  auto known = std::ranges::find(states_, &callbacks, &decltype(states_)::value_type::first);
  if (known == states_.end()) {
    if (callbacks.create(&call) != 0) return 1;
    known = states_.emplace(states_.end(), &callbacks, call.state);
  }
  call.state = known->second;
  return 0;
}

/// For a classic function, and for a checked one until it has its state.
[[gnu::noinline]] int Worker::run_unprepared(Function& function) {
  const rfaas_function* checked = function.entry.checked;
  if (checked == nullptr) {
    return detail::report_exceptions(&call_, [&] {
      call_.output_size =
          function.entry.classic(const_cast<void*>(call_.input),
                                 static_cast<std::uint32_t>(call_.input_size), call_.output);
    });
  }
  if (checked->state != nullptr) {
    if (bind_state(*checked->state, call_) != 0) return 1;
    function.state = call_.state;
  }
  function.run = checked->run;
  return function.run(&call_);
}

/// Runs a call that has started, and has `respond` send its result unless it fails.
template <class Respond>
[[gnu::always_inline]] inline void Worker::run(Function& function, Bytes input, MutableBytes output,
                                               Respond respond) {
  call_.input = input.data();
  call_.input_size = input.size();
  call_.output = output.data();
  call_.output_capacity = output.size();
  call_.output_size = 0;
  call_.state = function.state;
  message_[0] = '\0';

  meter_.count_call();
  // While it holds replies, the worker has come straight from the call before.
  const std::int64_t start = held_ != 0 ? meter_.last_tick() : ticks();
  const int failed = function.run != nullptr ? function.run(&call_) : run_unprepared(function);
  // A function that forks returns twice, and only one of the two may answer.
  if (process_.inherited()) ::_exit(0);
  control_->finish(number_);
  const std::int64_t end = ticks();

  if (failed == 0) [[likely]] {
    respond(call_.output_size);
  } else {
    send_failure(std::exchange(failure_, Status::Failed),
                 {message_.data(), ::strnlen(message_.data(), message_.size())});
  }

  meter_.count_run(start, end);
  if (end - start > brief_ticks_) [[unlikely]] {
    function.runs_until_brief = runs_to_be_brief;
    note_cpu();
  } else if (!function.brief()) [[unlikely]] {
    --function.runs_until_brief;
  }
}

[[gnu::always_inline]] inline void Worker::answer_plain(const wire::Request& head, Bytes input,
                                                        Function& function) {
  if (!function.brief() && held_ != 0) [[unlikely]] {
    flush();
  }
  if (!control_->start(number_)) [[unlikely]] {
    control_->finish(number_);
    send_failure(Status::Withdrawn, {});
    return;
  }
  const MutableBytes output(buffers_.private_output(head.capacity), head.capacity);
  run(function, input, output, [&](std::size_t size) __attribute__((always_inline)) {
    if (size > output.size() || CallBuffers::was_overrun(output.data(), output.size()))
        [[unlikely]] {
      send_no_result(output.size());
    } else if (head.operation == batched_call_) {
      hold(reply(Status::InBody, size, function.brief()), output.first(size));
    } else {
      send(reply(Status::InBody, size, function.brief()), output.first(size));
    }
  });
}

inline void Worker::send_result(const CheckedRequest& request, MutableBytes output, bool in_place,
                                std::size_t size, const Function& function) {
  if (size > output.size() ||
      (!in_place && CallBuffers::was_overrun(output.data(), output.size()))) {
    send_no_result(output.size());
  } else if (in_place) {
    send(timed(reply(Status::Placed, size, function.brief())));
  } else if (size <= wire::copy_limit || request.output().empty()) {
    send(timed(reply(Status::InBody, size, function.brief())), output.first(size));
  } else {
    buffers_.write_output(request.output(), timed(reply(Status::Placed, size, function.brief())));
  }
}

/// A classic function may scribble on its input and does not know where its output ends, so it
/// never sees the client's own memory.
inline void Worker::answer_call(const wire::Request& head, const CheckedRequest& request,
                                Function& function) {
  const bool may_share = function.entry.checked != nullptr && connection_->traits().shares_memory;
  const std::size_t alignment = alignment_of(function.entry);
  const std::byte* input = buffers_.fetch_input(request, may_share, alignment);
  std::byte* output = may_share ? buffers_.shared_output(request, alignment) : nullptr;
  const bool in_place = output != nullptr;
  if (!in_place) {
    buffers_.reserve_output(head.capacity);
    output = buffers_.private_output(head.capacity);
  }

  if (traced_) run_started_ = Clock::now().time_since_epoch();
  run(function, {input, request.input_size()}, {output, head.capacity}, [&](std::size_t size) {
    send_result(request, {output, head.capacity}, in_place, size, function);
  });
}

int Worker::grow_output(rfaas_call* call, std::uint64_t size) {
  Worker& self = *static_cast<Worker*>(call->executor);
  const int failed = detail::report_exceptions(call, [&] {
    if (size > wire::max_size) throw std::length_error("its result is larger than any memory");
    call->output = self.buffers_.keep(size);
    call->output_capacity = size;
  });
  if (failed != 0) self.failure_ = Status::NoMemory;
  return failed;
}

[[gnu::noinline]] void Worker::answer_typed(const wire::Request& head,
                                            const CheckedRequest& request, Function& function) {
  buffers_.drop_kept();
  if (function.entry.signature() == nullptr ||
      !list_arguments(buffers_.fetch_blocks(request), arguments_)) {
    control_->finish(number_);
    send_failure(Status::Unsuitable, "it is not typed, or its list of arguments is malformed");
    return;
  }
  const bool may_share = connection_->traits().shares_memory;
  std::byte* output = may_share ? buffers_.shared_output(request, 1) : nullptr;
  const bool in_place = output != nullptr;
  buffers_.reserve_output(in_place ? 0 : head.capacity);
  if (!in_place) output = buffers_.private_output(head.capacity);

  // Other calls leave these members alone, so they must be null again whatever happens.
  const auto reset = [this](rfaas_call* call) {
    call->arguments = nullptr;
    call->grow_output = nullptr;
    failure_ = Status::Failed;
  };
  const std::unique_ptr<rfaas_call, decltype(reset)> reset_at_end(&call_, reset);
  static constexpr rfaas_argument none{};
  call_.arguments = arguments_.empty() ? &none : arguments_.data();
  call_.argument_count = arguments_.size();
  call_.grow_output = grow_output;
  call_.executor = this;

  bool is_kept = false;
  if (traced_) run_started_ = Clock::now().time_since_epoch();
  run(function, {}, {output, head.capacity}, [&](std::size_t size) {
    is_kept = size > head.capacity && size == buffers_.kept().size();
    if (is_kept) {
      send(timed(reply(Status::Kept, size, function.brief())));
    } else if (buffers_.kept().empty()) {
      send_result(request, {output, head.capacity}, in_place, size, function);
    } else {
      send_failure(Status::Failed, "it grew its output to a size that its result does not need");
    }
  });
  if (!is_kept) buffers_.drop_kept();
}

[[gnu::noinline]] void Worker::answer_fetch(const wire::Request& head,
                                            const CheckedRequest& request) {
  const Bytes kept = buffers_.kept();
  buffers_.drop_kept();
  control_->finish(number_);
  if (head.capacity != kept.size() || kept.empty()) {
    send(reply(Status::InBody));
  } else if (request.output().empty()) {
    send(reply(Status::InBody, kept.size()), kept);
  } else {
    buffers_.write_kept(request.output(), reply(Status::Placed, kept.size()));
  }
}

[[gnu::noinline]] void Worker::open_link(const Part& order) {
  control_->finish(number_);
  wire::LinkNews news;
  try {
    if (order.bytes == nullptr || task_context_ == nullptr)
      throw std::invalid_argument("it is refused");
    if (!tasks_) {
      tasks_ = std::make_unique<TaskRunner>(
          *task_context_,
          TaskRunner::Host{activity_.worker(), library_, &meter_, &control_->status(), hot_timeout_,
                           std::bind_front(&Worker::bind_state, this)});
    }
    news = tasks_->listen_for_client(wire::decode<wire::LinkOrder>({order.bytes, order.size}));
  } catch (const std::exception& error) {
    news.failure = error.what();
  }
  const wire::Blob answer = wire::encode(news);
  send(reply(Status::InBody, answer.size()), answer);
}

/// False for a goodbye.
[[gnu::noinline, gnu::flatten]] bool Worker::answer_any(const wire::Request& head,
                                                        MutableBytes body) {
  if (held_ != 0) flush();
  const CheckedRequest request(head, body, functions_.size());
  if (head.operation == Operation::Goodbye) return false;
  if (head.operation == Operation::OpenLink) {
    open_link(request.input().front());
    return true;
  }
  if (head.operation == Operation::Migrate) {
    control_->finish(number_);
    migrate_as_told(request.input().front());
    note_cpu();
    send(reply(Status::InBody));
    return true;
  }

  const auto refuse = [&](Status status, std::string_view reason) {
    control_->finish(number_);
    send_failure(status, reason);
  };
  Function& function = functions_[head.function];
  if (!control_->start(number_)) {
    buffers_.drop_kept();
    refuse(Status::Withdrawn, {});
  } else if (function.entry.classic != nullptr &&
             request.input_size() > std::numeric_limits<std::uint32_t>::max()) {
    refuse(Status::Unsuitable,
           fmt::format("a classic function takes less than 4 GiB, and the input has {}",
                       base::format_size(request.input_size())));
  } else {
    try {
      if (head.operation == Operation::TypedCall) {
        answer_typed(head, request, function);
      } else if (head.operation == Operation::Fetch) {
        answer_fetch(head, request);
      } else {
        answer_call(head, request, function);
      }
    } catch (const rdmalib::OutOfMemory& error) {
      refuse(Status::NoMemory, error.what());
    }
    buffers_.release_excess();
  }
  return true;
}

[[gnu::noinline]] MutableBytes Worker::next_request_between_tasks() {
  if (held_ != 0) {
    if (const MutableBytes message = connection_->poll(); !message.empty()) return message;
    flush();
  }
  const MutableBytes message = tasks_->run_until_request(*connection_);
  note_cpu();
  return message;
}

[[gnu::always_inline]] inline MutableBytes Worker::next_request() {
  if (tasks_) [[unlikely]] {
    return next_request_between_tasks();
  }
  MutableBytes message = connection_->poll();
  if (!message.empty()) return message;
  if (held_ != 0) [[unlikely]] {
    flush();
  }
  for (unsigned polls = free_polls_; polls != 0; --polls) {
    message = connection_->poll();
    if (!message.empty()) return message;
  }
  message = wait_for_request();
  note_cpu();
  free_polls_ = hot_timeout_ > 0ns ? base::Backoff::free_polls() : 0;
  return message;
}

void Worker::serve(std::unique_ptr<rdmalib::Connection> connection, const Library& library,
                   const WorkerSettings& settings, WorkerControl& control, const Meter& meter) {
  connection_ = std::move(connection);
  buffers_.attach(*connection_, settings.buffer_allowance);
  control_ = &control;
  activity_.attach(control);
  if (settings.may_hold_replies && connection_->traits().batches) {
    batched_call_ = Operation::BatchedCall;
  }
  const bool always = settings.hot_timeout < 0ms || settings.hot_timeout > std::chrono::years(1);
  hot_timeout_ = always ? Clock::duration::max() : Clock::duration(settings.hot_timeout);
  traced_ = settings.traced;
  library_ = &library;
  task_context_ = settings.tasks;
  meter_ = meter;
  brief_ticks_ = meter_.ticks_in(brief_time);
  for (const FunctionEntry& entry : library.entries()) {
    functions_.push_back({.entry = entry,
                          .may_be_plain = alignment_of(entry) <= body_alignment && !traced_,
                          .runs_until_brief = runs_to_be_brief});
  }
  note_cpu();
  meter_.resume(ticks());

  for (const std::span functions(functions_);;) {
    const MutableBytes message = next_request();
    ++number_;
    const wire::Request head = wire::Request::read(message.data());
    const MutableBytes body = message.subspan(rdmalib::head_size);
    if (CheckedRequest::is_plain(head, body, functions.size()) &&
        functions[head.function].may_be_plain && buffers_.ready_for_plain_call()) [[likely]] {
      answer_plain(head, body, functions[head.function]);
    } else if (!answer_any(wire::Request::read(message.data()), body)) {
      break;
    }
  }
  tasks_.reset();
  for (; !states_.empty(); states_.pop_back()) {
    const auto [callbacks, state] = states_.back();
    if (callbacks->destroy != nullptr) callbacks->destroy(state);
  }
}

}  // namespace rfaas::executor
