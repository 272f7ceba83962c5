#include "tests/engine/model.hpp"

#include <algorithm>
#include <csignal>
#include <stdexcept>

namespace rfaas::detail {
namespace {

using namespace std::chrono_literals;
using Recovery = ExecutorRecovery;

constexpr auto proof_timeout = 100ms;
constexpr auto peer_timeout = 1s;
constexpr std::size_t credits = 6;

void require(bool condition, const char* rule) {
  if (!condition) throw std::logic_error(rule);
}

bool says(const Call& call, std::string_view words) {
  return call.error && std::string_view(call.error->what()).find(words) != std::string_view::npos;
}

}  // namespace

Model::Model(std::uint64_t seed, Faults faults)
    : random_(seed), faults_(faults), now_(1h), map_{30ms}, scheduler_(*this, proof_timeout) {
  functions_[0].set_brief(1);
  for (std::size_t left = 1 + below(3); left > 0; --left) {
    executors_.emplace_back();
    for (std::uint32_t place = 0; place == 0 || (place < 3 && one_in(2)); ++place) {
      executors_.back().workers.push_back(static_cast<unsigned>(workers_.size()));
      workers_.push_back({static_cast<unsigned>(executors_.size() - 1), place});
    }
  }
  scheduler_.reserve(static_cast<unsigned>(workers_.size()));
  for (ModelExecutor& executor : executors_) start(executor);
  scheduler_.resize(static_cast<unsigned>(workers_.size()));
}

void Model::step() {
  const std::size_t dice = below(1000);
  ModelExecutor& executor = executors_[below(executors_.size())];
  if (dice < 100) {
    for (std::size_t burst = one_in(20) ? 20 : 1; burst > 0 && pending_ < 60; --burst) submit();
  } else if (dice < 115 && faults_.aborts) {
    cancel();
  } else if (dice == 115 && faults_.outside) {
    kill(executor, nullptr);
  } else if (dice == 116 && faults_.outside && one_in(3)) {
    executor.reachable = false;
  } else if (dice >= 117 && dice < 120) {
    resize();
  } else {
    make_progress();
  }
  check_idle_workers();
}

void Model::drain() {
  for (int steps = 0; pending_ != 0; ++steps) {
    require(steps < 1'000'000, "every call ends");
    make_progress();
  }
  require(!scheduler_.has_waiting(), "nothing waits once every call has ended");
}

// --- What the scheduler decides.

Model::Offer Model::offer(unsigned index, Call& call) {
  auto& tracked = static_cast<Tracked&>(call);
  ModelWorker& worker = workers_[index];
  require(tracked.ends == 0, "a call that has ended is not sent");
  require(!call.names_worker() || call.settings.worker == index,
          "a call goes to the worker it names");
  require(call.names_worker() || index < scheduler_.size(), "a leaving worker gets no new calls");
  require(executors_[worker.executor].recovery->phase() == Recovery::Phase::Serving,
          "only a serving executor gets calls");
  if (worker.requests.size() == credits) return Offer::Refused;
  if (std::exchange(tracked.needs_preparing, false)) {
    preparing_.push_back(&tracked);
    tracked.preparing_since = now_;
    return Offer::Preparing;
  }
  call.state.number = worker.answered + worker.requests.size() + 1;
  worker.requests.push_back({call.state.number, &tracked});
  return Offer::Sent;
}

bool Model::cancel_preparation(Call& call) {
  require(call.settings.map_timeout == nullptr || call.state.abort_reason != ErrorCode::Timeout ||
              now_ - static_cast<Tracked&>(call).preparing_since >= map_.length,
          "a map's call has its whole timeout to be prepared in");
  ++seen_["aborted while preparing"];
  return one_in(2) && std::erase(preparing_, &call) == 1;
}

void Model::withdraw(unsigned index, std::uint64_t first, std::uint64_t last) {
  const ModelWorker& worker = workers_[index];
  executors_[worker.executor].asked.push_back({worker.place, first, last});
}

bool Model::forget(Call& call) {
  auto& requests = workers_[call.state.worker].requests;
  const auto request = std::ranges::find(requests, call.state.number, &Request::number);
  require(request != requests.end() && request->skip, "only a skipped call is forgotten");
  request->forgotten = !one_in(4);
  return request->forgotten;
}

void Model::stop_executor(unsigned index) {
  const auto needs_it = [&](const Call& call) {
    const bool started = call.state.number <= workers_[index].progress.call();
    return call.current_phase() == Phase::Aborting && (started || call.settings.deadline <= now_);
  };
  require(std::ranges::any_of(scheduler_.in_flight(index), needs_it),
          "an executor is stopped only for a call that has started, or that has no proof");
  ++seen_["stopped for a call"];
  executors_[workers_[index].executor].recovery->on_call_aborted();
}

void Model::end(Call& call) {
  auto& tracked = static_cast<Tracked&>(call);
  require(++tracked.ends == 1, "a call ends once");
  require(std::ranges::count(preparing_, &tracked) == 0, "a call does not end while it is copied");
  for (const ModelWorker& worker : workers_) {
    const ModelExecutor& executor = executors_[worker.executor];
    const bool can_touch = executor.shares_memory ? !executor.death : executor.connected;
    for (std::size_t i = worker.finished; i < worker.requests.size() && can_touch; ++i) {
      require(worker.requests[i].call != &tracked || worker.requests[i].skip,
              "a call does not end while a worker can touch its memory");
    }
  }
  if (says(call, "before it")) {
    require(tracked.runs == 0, "a call that is said not to have started has not");
    ++seen_[says(call, "was sent") ? "ended unsent" : "withdrawn"];
  }
  require(call.error || tracked.runs > 0, "a result comes from a run");
  ++seen_[call.error ? std::string(to_string(call.error->code())) : "result"];
  call.enter(Phase::Ended);
  --pending_;
}

// --- What the program does.

void Model::submit() {
  Tracked& call = calls_.emplace_back();
  call.callee = &functions_[below(2)];
  call.poison = faults_.poison && one_in(40);
  call.needs_preparing = one_in(10);
  call.settings.caller = static_cast<std::uint8_t>(below(3));
  call.settings.depth = one_in(4) ? 2 : 1;
  call.settings.retries = one_in(2) ? 0 : 1 + static_cast<unsigned>(below(2));
  if (one_in(3)) call.settings.worker = static_cast<unsigned>(below(scheduler_.size()));
  call.has_timeout = faults_.aborts && one_in(4);
  if (call.has_timeout && one_in(2)) {
    call.settings.map_timeout = &map_;
  } else if (call.has_timeout) {
    call.settings.deadline = now_ + 1ms * (1 + below(60));
  }
  call.enter(Phase::Queued);
  ++pending_;
  scheduler_.submit(call);
}

void Model::cancel() {
  if (calls_.empty()) return;
  Tracked& call = calls_[calls_.size() - 1 - below(std::min<std::size_t>(calls_.size(), 20))];
  call.cancelled = true;
  if (one_in(2)) {
    scheduler_.abort(call, ErrorCode::Cancelled);
    return;
  }
  held_until_ = now_ + 5ms;
  scheduler_.hold(call.settings.caller, held_until_);
  scheduler_.abandon(call);
}

/// As a lease does it: one change at a time, and workers leave only once they have no calls.
void Model::resize() {
  const unsigned size = scheduler_.size();
  if (size < workers_.size() && !workers_[size].retired) return;
  const auto wanted = static_cast<unsigned>(1 + below(workers_.size()));
  for (unsigned index = size; index < wanted; ++index) {
    const Recovery& recovery = *executors_[workers_[index].executor].recovery;
    if (recovery.phase() != Recovery::Phase::Serving) return;
  }
  for (unsigned index = size; index < wanted; ++index) {
    workers_[index].retired = false;
    scheduler_.attach(index, true);
  }
  scheduler_.resize(wanted);
  if (wanted != size) ++seen_["resized"];
}

void Model::retire_workers() {
  for (auto index = static_cast<unsigned>(workers_.size()); index-- > scheduler_.size();) {
    if (workers_[index].retired) continue;
    if (scheduler_.has_calls(index)) return;
    scheduler_.refuse(index, Error(ErrorCode::InvalidArgument, "given back"));
    workers_[index].retired = true;
  }
}

// --- What happens by itself.

void Model::make_progress() {
  const auto index = static_cast<unsigned>(below(workers_.size()));
  ModelExecutor& executor = executors_[workers_[index].executor];
  switch (below(12)) {
    case 0:
      finish_preparing();
      break;
    case 1:
      answer_withdrawal(executor);
      break;
    case 2:
      deliver_answer(executor);
      break;
    case 3:
      pass_time(one_in(50) ? 40ms : 1ms);
      break;
    case 4:
      recover(executor);
      retire_workers();
      break;
    case 5:
    case 6:
    case 7:
      deliver_reply(index);
      break;
    default:
      run(workers_[index]);
  }
}

void Model::finish_preparing() {
  if (preparing_.empty()) return;
  Tracked* call = preparing_[below(preparing_.size())];
  std::erase(preparing_, call);
  scheduler_.prepared(*call);
}

/// Starts or finishes one call. A worker carries on behind a cut link.
void Model::run(ModelWorker& worker) {
  ModelExecutor& executor = executors_[worker.executor];
  if (executor.death || worker.finished == worker.requests.size()) return;
  const Request& request = worker.requests[worker.finished];
  Tracked& call = *request.call;
  if (worker.progress.is_running() && call.poison) {
    kill(executor, &worker);
  } else if (worker.progress.is_running() || request.skip) {
    worker.progress = {wire::Progress::finished(request.number)};
    ++worker.finished;
  } else {
    worker.progress = {wire::Progress::running(request.number)};
    require(++call.runs == 1 || call.settings.retries > 0,
            "with no retries a call runs at most once");
    if (call.names_worker() && call.runs == 1 && executor.connected) {
      require(std::exchange(worker.last_named, call.state.sequence) < call.state.sequence,
              "calls that name a worker start in order");
    }
  }
}

void Model::deliver_reply(unsigned index) {
  ModelWorker& worker = workers_[index];
  const ModelExecutor& executor = executors_[worker.executor];
  if (worker.finished == 0 || !executor.reachable || !executor.connected) return;
  const Request request = worker.requests.front();
  worker.requests.pop_front();
  --worker.finished;
  ++worker.answered;
  if (request.skip && !request.forgotten) scheduler_.skipped(*request.call);
  if (!request.skip) scheduler_.replied(*request.call);
  scheduler_.unblock(index);
}

void Model::answer_withdrawal(ModelExecutor& executor) {
  if (executor.asked.empty() || executor.death || !executor.reachable) return;
  wire::Withdrawal calls = executor.asked.front();
  executor.asked.pop_front();
  ModelWorker& worker = workers_[executor.workers[calls.worker]];
  for (Request& request : worker.requests) {
    if (request.number < calls.first || request.number > calls.last) continue;
    request.skip = request.skip || request.number > worker.progress.call();
    if (request.skip) calls.withdrawn |= 1U << (request.number - calls.first);
  }
  calls.progress = worker.progress.word;
  executor.answers.push_back(calls);
}

void Model::deliver_answer(ModelExecutor& executor) {
  if (executor.answers.empty() || !executor.reachable || !executor.connected) return;
  const wire::Withdrawal answer = executor.answers.front();
  executor.answers.pop_front();
  scheduler_.withdrawn(executor.workers[answer.worker], answer);
}

void Model::pass_time(base::Clock::duration time) {
  now_ += time;
  for (int turn = 0; scheduler_.next_expiry() <= now_; ++turn) {
    require(turn < 10, "deadlines that have been seen to stay so");
    scheduler_.expire();
  }
  for (std::size_t i = calls_.size() - std::min<std::size_t>(calls_.size(), 100); i < calls_.size();
       ++i) {
    const Phase phase = calls_[i].current_phase();
    require(
        calls_[i].settings.deadline > now_ || (phase != Phase::Queued && phase != Phase::InFlight),
        "a call that is overdue is being aborted");
  }
}

// --- Executors.

void Model::start(ModelExecutor& executor) {
  executor = {.workers = executor.workers, .shares_memory = one_in(2)};
  executor.recovery.emplace("n1", executor.shares_memory, peer_timeout);
  executor.recovery->on_open();
  for (const unsigned index : executor.workers) {
    ModelWorker& worker = workers_[index];
    worker.requests.clear();
    worker.finished = worker.answered = 0;
    worker.progress = {};
  }
  for (const unsigned index : executor.workers) {
    if (!workers_[index].retired) scheduler_.attach(index, true);
  }
}

void Model::kill(ModelExecutor& executor, const ModelWorker* culprit) {
  if (executor.death) return;
  wire::ExecutorEnded report{.signal = culprit != nullptr ? SIGSEGV : unsigned{SIGKILL}};
  if (culprit != nullptr) {
    report.culprit = culprit->place;
    report.culprit_call = culprit->progress.call();
  }
  for (const unsigned index : executor.workers) {
    report.progress.push_back(workers_[index].progress.word);
  }
  executor.death = report;
}

/// One event or one action.
void Model::recover(ModelExecutor& executor) {
  Recovery& recovery = *executor.recovery;
  if (recovery.phase() == Recovery::Phase::Ended) {
    start(executor);
    return;
  }
  if (executor.told_to_stop && executor.reachable && one_in(2)) kill(executor, nullptr);
  if ((executor.death || !executor.reachable) && one_in(3)) recovery.on_connection_failed("reset");
  if (executor.death && executor.reachable && one_in(2) &&
      !std::exchange(executor.reported, true)) {
    recovery.on_report(*executor.death);
  }
  if (!executor.reachable && one_in(20)) recovery.on_node_lost({ErrorCode::Unreachable, "silent"});
  if (executor.death && recovery.awaits_process()) recovery.on_process_gone();

  const Recovery::Action action = recovery.next(now_);
  if (action == Recovery::Action::Kill) {
    kill(executor, nullptr);
    recovery.on_kill(true);
  }
  executor.told_to_stop = executor.told_to_stop || action == Recovery::Action::Stop;
  if (action == Recovery::Action::Disconnect) {
    executor.connected = false;
    recovery.on_disconnected();
  }
  for (const unsigned index : executor.workers) {
    if (action == Recovery::Action::Stop) scheduler_.pause(index);
    if (action == Recovery::Action::Disconnect) scheduler_.disconnected(index);
    if (action != Recovery::Action::Resolve) continue;
    scheduler_.resolve(index, [&](const Call& call) {
      const ModelWorker& worker = workers_[index];
      Loss loss = recovery.post_mortem().judge(call, worker.place, worker.answered);
      ++seen_[loss.has_started() ? "lost" : "moved for free"];
      return loss;
    });
  }
}

void Model::check_idle_workers() {
  if (!scheduler_.has_idle_worker() || !preparing_.empty() || now_ <= held_until_) return;
  for (std::size_t i = calls_.size() - std::min<std::size_t>(calls_.size(), 100); i < calls_.size();
       ++i) {
    const Call& call = calls_[i];
    require(call.current_phase() != Phase::Queued ||
                (call.names_worker() && !scheduler_.is_idle(call.settings.worker)),
            "no call waits while a worker that could take it is idle");
  }
}

}  // namespace rfaas::detail
