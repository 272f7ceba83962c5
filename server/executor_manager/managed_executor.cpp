#include "server/executor_manager/managed_executor.hpp"

#include <fmt/core.h>

#include <csignal>

#include "base/text.hpp"
#include "common/control/ids.hpp"
#include "common/program/log.hpp"
#include "server/executor_manager/keeper/processes.hpp"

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
constexpr std::chrono::milliseconds max_halt_timeout{5000};

}  // namespace

ManagedExecutor::ManagedExecutor(control::EventLoop& loop, Spares& spares,
                                 std::weak_ptr<ClientConnection> client, Assignment assignment,
                                 std::function<void(const ExecutorOutcome&)> on_ended)
    : spares_(spares),
      client_(std::move(client)),
      assignment_(std::move(assignment)),
      on_ended_(std::move(on_ended)),
      meter_(base::Clock::now(), assignment_.load.application.cores_per_worker),
      deadline_(loop),
      next_step_(loop),
      confinement_(loop) {
  std::unique_ptr<Process> spare = spares_.take();
  was_spare_ = spare != nullptr;
  use(was_spare_ ? std::move(spare) : spares_.start());
  deadline_.at(base::after(assignment_.load_timeout), [this] { check_load_timeout(); });
}

void ManagedExecutor::check_load_timeout() {
  process_->receive();
  if (loaded_) return;
  if (is_traced(process_->id())) {
    deadline_.at(base::after(assignment_.load_timeout), [this] { check_load_timeout(); });
    return;
  }
  give_up(ExitReason::Silent,
          fmt::format("it had not finished after {} (does a constructor hang? If it is merely "
                      "slow, raise load_timeout)",
                      base::format_duration(assignment_.load_timeout)));
}

void ManagedExecutor::use(std::unique_ptr<Process> process) {
  process_ = std::move(process);
  process_->set_events(
      {.on_connected = [this] { send_load(); },
       .on_message = [this](const control::Message& message) { handle(message); },
       .on_protocol_error =
           [this](const Error& error) {
             give_up(ExitReason::Crashed, fmt::format("it sent the manager {}", error.what()));
           },
       .on_output = [this](std::vector<wire::OutputLine> lines) { forward(std::move(lines)); },
       .on_ended = [this](const KeeperReport& report) { finish(report); }});
  installer_.emplace(*assignment_.files, assignment_.load.application.library,
                     process_->folders().application);
  install();
}

void ManagedExecutor::install() {
  auto progress = Installer::Progress::FilesLost;
  try {
    progress = installer_.value().step();
  } catch (const std::exception& error) {
    refusal_ = {ErrorCode::SystemError, error.what()};
  }
  if (progress == Installer::Progress::Unfinished) {
    next_step_.at(base::Clock::now(), [this] { install(); });
  } else if (progress == Installer::Progress::Done) {
    installer_.reset();
    send_load();
  } else {
    if (!refusal_) obstacle_ = {.files_lost = true};
    stop(ExitReason::Stopped);
  }
}

/// Once it is connected and has its files.
void ManagedExecutor::send_load() {
  if (installer_ || !process_->is_connected()) return;
  wire::Load& load = assignment_.load;
  spares_.sandbox().describe(process_->folders(), load);
  std::vector descriptors{process_->status().descriptor()};
  base::Descriptor output;
  try {
    if (load.workers > 1) output = process_->open_worker_output(load.workers);
  } catch (const std::system_error& error) {
    refusal_ = {ErrorCode::SystemError, error.what()};
    stop(ExitReason::Stopped);
    return;
  }
  if (output) descriptors.push_back(output.get());
  process_->send(wire::Load::type, wire::encode(load), descriptors);
  confinement_.at(base::after(confinement_delay), [this] { limit_memory(assignment_.memory_mib); });
}

void ManagedExecutor::limit_memory(std::uint64_t mib) {
  assignment_.memory_mib = mib;
  process_->limit_memory(mib << 20);
}

void ManagedExecutor::handle(const control::Message& message) {
  if (stop_reason_ && !loaded_) return;
  if (loaded_ && message.is<wire::Probe>() && unanswered_probes_ > 0) {
    --unanswered_probes_;
    silent_intervals_ = 0;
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
    loaded(message.as<wire::Loaded>());
  } else {
    throw Error(ErrorCode::ProtocolError, "a message out of turn");
  }
}

void ManagedExecutor::loaded(wire::Loaded answer) {
  if (answer.obstacle) {
    obstacle_ = std::move(answer.obstacle);
    stop(ExitReason::Stopped);
    return;
  }
  if (answer.workers.size() != assignment_.load.workers) {
    throw Error(ErrorCode::ProtocolError, "the wrong number of workers");
  }
  loaded_ = true;
  if (const auto client = client_.lock()) {
    client->peer->reply(assignment_.request,
                        wire::ExecutorStarted{assignment_.load.token, std::move(answer.workers),
                                              std::move(answer.functions)});
  }
  // A wrapper may run one thread at a time, or be a debugger.
  if (assignment_.load.application.wrapper.empty()) {
    deadline_.at(base::after(assignment_.peer_timeout / probes_per_timeout), [this] { probe(); });
  }
}

// Intervals are counted, and not time, so that a pause of the manager does not count against the
// executor.
void ManagedExecutor::probe() {
  if (unanswered_probes_ > 0) process_->receive();
  if (unanswered_probes_ == 0) {
    ++unanswered_probes_;
    process_->send(wire::Probe::type, {});
  } else if (is_traced(process_->id())) {
    silent_intervals_ = 0;
  } else if (++silent_intervals_ == probes_per_timeout - 1) {
    give_up(ExitReason::Silent,
            fmt::format("it was silent for {}", base::format_duration(assignment_.peer_timeout)));
    return;
  }
  deadline_.at(base::after(assignment_.peer_timeout / probes_per_timeout), [this] { probe(); });
}

void ManagedExecutor::add_stop_request(std::uint64_t request) {
  if (request == 0) return;
  if (stop_requests_.size() == max_stop_requests) {
    throw Error(ErrorCode::InvalidArgument, "the executor is already being stopped");
  }
  stop_requests_.push_back(request);
}

void ManagedExecutor::stop(ExitReason reason, std::uint64_t request) {
  add_stop_request(request);
  give_up(reason,
          reason == ExitReason::Evicted ? "the node took its cores back" : "it was stopped");
}

void ManagedExecutor::stop(const wire::StopExecutor& order, std::uint64_t request) {
  if (order.backtraces.empty() || order.backtraces.size() > wire::max_backtraces || !loaded_ ||
      stop_reason_) {
    stop(ExitReason::Stopped, request);
    return;
  }
  add_stop_request(request);
  halting_ = true;
  stop_reason_ = ExitReason::Stopped;
  stop_cause_ = "it was stopped";
  const auto timeout = std::clamp(order.timeout, {}, max_halt_timeout);
  process_->send(wire::Halt::type, wire::encode(wire::Halt{order.backtraces, timeout * 2 / 3}));
  deadline_.at(base::after(timeout), [this] { process_->stop(); });
}

void ManagedExecutor::withdraw(const wire::WithdrawCalls& request) {
  if (!loaded_ || withdrawing_ || request.calls.size() > wire::WithdrawCalls::max_calls) return;
  withdrawing_ = true;
  process_->send(wire::WithdrawCalls::type, wire::encode(request));
}

void ManagedExecutor::give_up(ExitReason reason, std::string cause) {
  if (!stop_reason_) {
    stop_reason_ = reason;
    stop_cause_ = std::move(cause);
  }
  next_step_.cancel();
  process_->stop();
}

void ManagedExecutor::forward(std::vector<wire::OutputLine> lines) const {
  const auto client = client_.lock();
  if (!client || client->peer->backlog() > max_output_backlog) return;
  client->peer->notify(
      wire::ExecutorOutput{id(), std::move(lines), static_cast<std::uint32_t>(process_->id())});
}

void ManagedExecutor::add_counters(wire::UsageFigures& usage) const {
  process_->status().add_counters(assignment_.load.workers, usage);
}

void ManagedExecutor::add_consumption(wire::UsageFigures& usage, wire::Activity& activity) {
  const pid_t process = process_->id();
  if (process == 0 || process_->has_ended()) return;
  usage.cpu_time += cpu_time_of(process);
  usage.peak_memory_bytes += peak_memory_of(process);
  activity.add(
      meter_.sample(process_->status().read_workers(assignment_.load.workers), base::Clock::now()));
  activity.memory_bytes += memory_of(process);
}

/// A spare that had died before it was handed out is no fault of the library's.
bool ManagedExecutor::retry() {
  const bool never_began = !process_->is_connected() || installer_ || process_->missed_a_message();
  if (loaded_ || stop_reason_ || !never_began || !std::exchange(was_spare_, false)) return false;
  try {
    use(spares_.start());
    return true;
  } catch (const std::exception& error) {
    refusal_ = {ErrorCode::SystemError, error.what()};
    return false;
  }
}

void ManagedExecutor::finish(const KeeperReport& report) {
  next_step_.cancel();
  if (retry()) return;
  const wire::ExecutorEnded end = explain(report);
  log::debug("executor {} ended: {}", control::to_hex(id()), end.cause);
  if (const auto client = client_.lock()) {
    if (loaded_) {
      client->peer->notify(end);
    } else if (obstacle_) {
      client->peer->reply(assignment_.request, wire::ExecutorStarted{.obstacle = obstacle_});
    } else {
      client->peer->fail(assignment_.request, load_failure(end));
    }
    for (const std::uint64_t request : stop_requests_) client->peer->reply(request, wire::Done{});
  }
  spares_.refill_soon();
  const bool failed = end.reason == ExitReason::Crashed
                          ? loaded_ && (end.signal != 0 || !end.backtraces.empty())
                          : end.reason != ExitReason::Stopped;
  std::exchange(on_ended_, nullptr)({report, failed ? "an executor ended: " + end.cause : ""});
}

wire::ExecutorEnded ManagedExecutor::explain(const KeeperReport& report) const {
  const CrashReport words = process_->status().crash_report(assignment_.load.workers);
  const int signal = words.signal != 0 ? words.signal : report.signal;
  wire::ExecutorEnded end{.executor = id(),
                          .cause = describe_end(signal, report.exit_status),
                          .culprit = words.culprit,
                          .last_output = process_->last_errors(),
                          .culprit_call = words.culprit_call,
                          .signal = static_cast<std::uint32_t>(signal),
                          .progress = words.progress,
                          .backtraces = words.backtraces,
                          .left_files = report.left_files.data(),
                          .tasks = words.tasks};
  const bool we_ended_it =
      halting_ || (report.stopped && (signal == SIGKILL || !process_->is_connected()));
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

Error ManagedExecutor::load_failure(const wire::ExecutorEnded& end) const {
  const std::string place = end.backtraces.empty() ? "" : wire::indented(end.backtraces[0]);
  const char* const lead = place.empty() ? "; it last printed:\n" : "\nIt last printed:\n";
  const std::string errors = end.last_output.empty() ? "" : lead + end.last_output;
  if (refusal_) {
    using enum ErrorCode;
    const ErrorCode code = refusal_->code;
    const bool is_plausible = code == TransportUnavailable || code == OutOfMemory ||
                              code == SystemError || code == InvalidArgument ||
                              code == AccessDenied;
    return {is_plausible ? code : ErrorCode::LibraryNotLoadable,
            refusal_->message.substr(0, max_refusal_size) + errors};
  }
  if (end.reason == ExitReason::Stopped || end.reason == ExitReason::Evicted) {
    return {end.reason == ExitReason::Stopped ? ErrorCode::Cancelled : ErrorCode::NoCapacity,
            "the executor did not start: " + end.cause};
  }
  return {ErrorCode::LibraryNotLoadable,
          fmt::format("the executor ended while it loaded the library: {}{}{}", end.cause, place,
                      errors)};
}

}  // namespace rfaas::node
