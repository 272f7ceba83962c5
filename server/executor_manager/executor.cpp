#include "server/executor_manager/executor.hpp"

#include <fmt/core.h>

#include <csignal>

#include "common/control/ids.hpp"
#include "common/program/log.hpp"
#include "rdmalib/os/text.hpp"

namespace rfaas::node {
namespace {

using wire::ExitReason;

/// Waking the keeper at once would take a core from the lease's start.
constexpr std::chrono::milliseconds confinement_delay{5};

constexpr int probes_per_timeout = 4;

/// Output is dropped while this much waits for a slow client.
constexpr std::size_t max_output_backlog = std::size_t{4} << 20;

constexpr std::size_t max_refusal_size = 8192;
constexpr std::size_t max_stop_requests = 1024;

}  // namespace

Executor::Executor(control::EventLoop& loop, Spares& spares, std::weak_ptr<Client> client,
                   Assignment assignment, std::function<void(const KeeperReport&)> on_ended)
    : spares_(spares),
      client_(std::move(client)),
      assignment_(std::move(assignment)),
      on_ended_(std::move(on_ended)),
      deadline_(loop),
      confinement_(loop) {
  std::unique_ptr<Process> spare = spares_.take();
  was_spare_ = spare != nullptr;
  use(was_spare_ ? std::move(spare) : spares_.start());
  deadline_.at(rdmalib::after(assignment_.load_timeout), [this] {
    process_->receive();
    if (loaded_) return;
    give_up(ExitReason::Silent,
            fmt::format("it had not finished after {} (does a constructor hang? If it is merely "
                        "slow, raise load_timeout)",
                        rdmalib::format_duration(assignment_.load_timeout)));
  });
}

void Executor::use(std::unique_ptr<Process> process) {
  process_ = std::move(process);
  process_->set_events(
      {.on_connected = [this] { send_load(); },
       .on_message = [this](const control::Message& message) { handle(message); },
       .on_nonsense =
           [this](const Error& error) {
             give_up(ExitReason::Crashed, fmt::format("it sent the manager {}", error.what()));
           },
       .on_output = [this](std::vector<std::string> lines) { forward(std::move(lines)); },
       .on_ended = [this](const KeeperReport& report) { finish(report); }});
  if (process_->is_connected()) send_load();
}

void Executor::send_load() {
  const std::array descriptors{assignment_.library, process_->status().descriptor()};
  process_->send(wire::Load::type, wire::encode(assignment_.load), descriptors);
  confinement_.at(rdmalib::after(confinement_delay),
                  [this] { limit_memory(assignment_.memory_mib); });
}

void Executor::limit_memory(std::uint64_t mib) {
  assignment_.memory_mib = mib;
  process_->limit_memory(mib << 20);
}

void Executor::handle(const control::Message& message) {
  if (stop_reason_ && !loaded_) return;
  if (loaded_ && message.is<wire::Probe>() && unanswered_probes_ > 0) {
    --unanswered_probes_;
  } else if (message.is<wire::WithdrawCalls>() && std::exchange(withdrawing_, false)) {
    const wire::WithdrawCalls answer{id(), message.as<wire::WithdrawCalls>().calls};
    if (answer.calls.size() > wire::WithdrawCalls::max_calls) {
      throw Error(ErrorCode::ProtocolError, "too many withdrawn calls");
    }
    if (const auto client = client_.lock()) client->peer->notify(answer);
  } else if (!loaded_ && message.is<wire::Failure>()) {
    refusal_ = message.as<wire::Failure>();
    stop(ExitReason::Crashed);
  } else if (!loaded_ && message.is<wire::Loaded>()) {
    auto loaded = message.as<wire::Loaded>();
    if (loaded.workers.size() != assignment_.load.workers) {
      throw Error(ErrorCode::ProtocolError, "the wrong number of workers");
    }
    loaded_ = true;
    if (const auto client = client_.lock()) {
      client->peer->reply(assignment_.request,
                          wire::ExecutorStarted{assignment_.load.token, std::move(loaded.workers),
                                                std::move(loaded.functions)});
    }
    deadline_.at(rdmalib::after(assignment_.peer_timeout / probes_per_timeout),
                 [this] { probe(); });
  } else {
    throw Error(ErrorCode::ProtocolError, "a message out of turn");
  }
}

// Counting probes rather than time forgives an executor for the time that the manager did not run.
void Executor::probe() {
  if (unanswered_probes_ > 0) process_->receive();
  if (unanswered_probes_ == probes_per_timeout - 1) {
    give_up(ExitReason::Silent, fmt::format("it was silent for {}",
                                            rdmalib::format_duration(assignment_.peer_timeout)));
    return;
  }
  ++unanswered_probes_;
  process_->send(wire::Probe::type, {});
  deadline_.at(rdmalib::after(assignment_.peer_timeout / probes_per_timeout), [this] { probe(); });
}

void Executor::stop(ExitReason reason, std::uint64_t request) {
  if (request != 0) {
    if (stop_requests_.size() == max_stop_requests) {
      throw Error(ErrorCode::InvalidArgument, "the executor is already being stopped");
    }
    stop_requests_.push_back(request);
  }
  give_up(reason,
          reason == ExitReason::Evicted ? "the node took its cores back" : "it was stopped");
}

void Executor::withdraw(const wire::WithdrawCalls& request) {
  if (!loaded_ || withdrawing_ || request.calls.size() > wire::WithdrawCalls::max_calls) return;
  withdrawing_ = true;
  process_->send(wire::WithdrawCalls::type, wire::encode(request));
}

void Executor::give_up(ExitReason reason, std::string cause) {
  if (stop_reason_) return;
  stop_reason_ = reason;
  stop_cause_ = std::move(cause);
  process_->stop();
}

void Executor::forward(std::vector<std::string> lines) const {
  const auto client = client_.lock();
  if (!client || client->peer->backlog() > max_output_backlog) return;
  client->peer->notify(wire::ExecutorOutput{id(), std::move(lines)});
}

void Executor::add_counters(wire::UsageFigures& usage) const {
  process_->status().add_counters(assignment_.load.workers, usage);
}

/// A spare that had died before it was handed out is no fault of the library's.
bool Executor::retry() {
  const bool never_began = !process_->is_connected() || process_->missed_a_message();
  if (loaded_ || stop_reason_ || !never_began || !std::exchange(was_spare_, false)) return false;
  try {
    use(spares_.start());
    return true;
  } catch (const std::exception& error) {
    refusal_ = {ErrorCode::SystemError, error.what()};
    return false;
  }
}

void Executor::finish(const KeeperReport& report) {
  if (retry()) return;
  const wire::ExecutorEnded end = explain(report);
  log::debug("executor {} ended: {}", control::to_hex(id()), end.cause);
  if (const auto client = client_.lock()) {
    if (loaded_) {
      client->peer->notify(end);
    } else {
      client->peer->fail(assignment_.request, load_failure(end));
    }
    for (const std::uint64_t request : stop_requests_) client->peer->reply(request, wire::Done{});
  }
  spares_.hurry();
  std::exchange(on_ended_, nullptr)(report);
}

wire::ExecutorEnded Executor::explain(const KeeperReport& report) const {
  const LastWords words = process_->status().last_words(assignment_.load.workers);
  const int signal = words.signal != 0 ? words.signal : report.signal;
  wire::ExecutorEnded end{.executor = id(),
                          .cause = describe_end(signal, report.exit_status),
                          .culprit = words.culprit,
                          .last_output = process_->last_errors(),
                          .culprit_call = words.culprit_call,
                          .signal = static_cast<std::uint32_t>(signal),
                          .progress = words.progress};
  const bool we_ended_it = report.stopped && (signal == SIGKILL || !process_->is_connected());
  if (report.out_of_memory) {
    end.reason = ExitReason::OutOfMemory;
    end.cause = fmt::format("it outgrew its memory limit of {} MiB (lease more with memory_mib)",
                            assignment_.memory_mib);
  } else if (words.fault == wire::Fault::OutputOverrun) {
    end.reason = ExitReason::OutputOverrun;
  } else if (words.fault == wire::Fault::StackOverflow) {
    end.cause = "stack overflow, " + end.cause;
  } else if (words.fault == wire::Fault::None && stop_reason_ && we_ended_it) {
    end.reason = *stop_reason_;
    end.cause = stop_cause_;
  }
  return end;
}

Error Executor::load_failure(const wire::ExecutorEnded& end) const {
  const std::string errors =
      end.last_output.empty() ? "" : "; it last printed:\n" + end.last_output;
  if (refusal_) {
    const ErrorCode code = refusal_->code;
    const bool is_about_the_node = code == ErrorCode::TransportUnavailable ||
                                   code == ErrorCode::OutOfMemory || code == ErrorCode::SystemError;
    return {is_about_the_node ? code : ErrorCode::LibraryNotLoadable,
            refusal_->message.substr(0, max_refusal_size) + errors};
  }
  if (end.reason == ExitReason::Stopped || end.reason == ExitReason::Evicted) {
    return {end.reason == ExitReason::Stopped ? ErrorCode::Cancelled : ErrorCode::NoCapacity,
            "the executor did not start: " + end.cause};
  }
  return {ErrorCode::LibraryNotLoadable,
          fmt::format("the executor ended while it loaded the library: {}{}", end.cause, errors)};
}

}  // namespace rfaas::node
