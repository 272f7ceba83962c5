// How a RemoteExecutor withdraws calls, and carries out its recovery. Nothing here waits.

#include <fmt/core.h>

#include <algorithm>

#include "rfaaslib/graph/graph.hpp"
#include "rfaaslib/leases/remote_executor.hpp"

namespace rfaas::detail {

using namespace std::chrono_literals;
using base::Clock;
using base::Deadline;
using base::Lock;

/// Forwards the engine's requests to the control thread.
class RemoteExecutor::Control final : public ExecutorControl {
 public:
  Control(ControlThread& thread, std::weak_ptr<RemoteExecutor> executor)
      : thread_(thread), executor_(std::move(executor)) {}

  void on_connection_failed(std::string reason) override {
    post([reason = std::move(reason)](RemoteExecutor& executor) {
      executor.handle([&](ExecutorRecovery& recovery) { recovery.on_connection_failed(reason); });
    });
  }
  void withdraw(const wire::Withdrawal& calls) override {
    post([calls](RemoteExecutor& executor) { executor.withdraw(calls); });
  }
  void stop_for_a_call() override {
    post([](RemoteExecutor& executor) {
      executor.handle([](ExecutorRecovery& recovery) { recovery.on_call_aborted(); });
    });
  }

 private:
  void post(std::function<void(RemoteExecutor&)> task) {
    thread_.post([weak = executor_, task = std::move(task)] {
      if (const auto executor = weak.lock()) task(*executor);
    });
  }

  ControlThread& thread_;
  std::weak_ptr<RemoteExecutor> executor_;
};

void RemoteExecutor::open() {
  const Lock lock(mutex_);
  opened_ = Clock::now();
  const LeaseOptions& options = context_->options;
  WorkerRoute route{.transport = route_.transport,
                    .node = share_->node_name(),
                    .executor = std::make_shared<Control>(*context_->control, weak_from_this()),
                    .may_migrate = share_->is_on_this_host() && !options.pin_threads &&
                                   options.hot_timeout != 0ms,
                    .kind = backend_of(route_.transport).kind,
                    .node_address = share_->node_address(),
                    .is_on_this_host = share_->is_on_this_host(),
                    .options = {.source_address = context_->client.source_address,
                                .settings = share_->settings()}};
  // If it has died already, the calls that wait go to its replacement and are not lost with it.
  const bool dead = recovery_.post_mortem().report || recovery_.post_mortem().node_lost;
  for (; route.place < workers_.size(); ++route.place) {
    const unsigned worker = workers_[route.place];
    if (const std::uint32_t card = started_.workers[route.place].card; card < route_.cards.size()) {
      route.cards = route_.cards[card];
    }
    auto connection = dead ? nullptr : std::move(connections_[route.place]);
    const bool has_lost_state = engine().update([&](Dispatcher& dispatcher) {
      return dispatcher.attach(worker, std::move(connection), route);
    });
    if (has_lost_state) {
      context_->log(
          LogLevel::Warning,
          fmt::format("worker {} has restarted on node {}, without the state that it held", worker,
                      route.node));
    }
  }
  connections_.clear();
  recovery_.on_open();
  check_again_at(recover());
  if (!share_->usable()) context_->supervisor->wake();
}

// --- Withdrawing calls.

void RemoteExecutor::withdraw(const wire::Withdrawal& calls) {
  const Lock lock(mutex_);
  withdrawals_.push_back(calls);
  send_withdrawals();
}

void RemoteExecutor::send_withdrawals() {
  if (withdrawing_ || withdrawals_.empty()) return;
  withdrawing_ = true;
  const auto count = std::min(withdrawals_.size(), wire::WithdrawCalls::max_calls);
  const auto end = withdrawals_.begin() + static_cast<std::ptrdiff_t>(count);
  share_->node().session().notify(wire::WithdrawCalls{id_, {withdrawals_.begin(), end}});
  withdrawals_.erase(withdrawals_.begin(), end);
}

void RemoteExecutor::on_withdrawn(const std::vector<wire::Withdrawal>& answers) {
  const Lock lock(mutex_);
  // Later its workers may be another executor's, whose calls have the same numbers.
  if (recovery_.phase() != Phase::Serving && recovery_.phase() != Phase::Stopping) return;
  for (const wire::Withdrawal& answer : answers) {
    if (answer.worker >= workers_.size()) continue;
    const unsigned worker = workers_[answer.worker];
    const bool is_overdue = engine().update([&](Dispatcher& dispatcher) {
      dispatcher.withdrawn(worker, answer);
      return std::ranges::any_of(dispatcher.scheduler().in_flight(worker), [&](const Call& call) {
        return call.state.abort_reason == ErrorCode::Timeout &&
               answer.progress == wire::Progress::running(call.state.number);
      });
    });
    if (is_overdue && recovery_.phase() == Phase::Serving &&
        overdue_.size() < wire::max_backtraces) {
      overdue_.push_back(answer.worker);
      recovery_.expect_backtraces();
    }
  }
  withdrawing_ = false;
  send_withdrawals();
}

// --- Recovering.

template <class Event>
void RemoteExecutor::handle(Event event) {
  const Lock lock(mutex_);
  // A cancelled lease's executors are stopped at once, and that is no crash to recover from.
  if (context_->ending->has_begun()) recovery_.on_release(context_->ending->reason());
  event(recovery_);
  check_again_at(recover());
}

void RemoteExecutor::on_ended(const wire::ExecutorEnded& report) {
  if (!report.left_files.empty()) {
    context_->log(LogLevel::Warning,
                  fmt::format("functions on node {} left files in their scratch folder, which is "
                              "removed: {} (to keep them, give the lease a working folder)",
                              share_->node_name(), report.left_files));
  }
  handle([&](ExecutorRecovery& recovery) { recovery.on_report(report); });
}

void RemoteExecutor::on_node_lost(const Error& error) {
  handle([&](ExecutorRecovery& recovery) { recovery.on_node_lost(error); });
}

void RemoteExecutor::check_again_at(Deadline when) {
  if (when == base::never || (when >= next_check_ && next_check_ > Clock::now())) return;
  next_check_ = when;
  context_->control->post_at(when, [weak = weak_from_this()] {
    if (const auto self = weak.lock()) self->handle([](ExecutorRecovery& /*recovery*/) {});
  });
}

/// Does what can be done now, and returns when to try again.
Deadline RemoteExecutor::recover() {
  using Action = ExecutorRecovery::Action;
  while (true) {
    if (recovery_.awaits_process() && process_.known() && process_.wait(Deadline{})) {
      recovery_.on_process_gone();
    }
    const Deadline now = Clock::now();
    switch (recovery_.next(now)) {
      case Action::None:
        return recovery_.next_check(now);
      case Action::Stop:
        pause_all();
        share_->node().session().ask(
            wire::StopExecutor{id_, overdue_, recovery_.backtrace_timeout()});
        break;
      case Action::Kill:
        recovery_.on_kill(process_.kill());
        break;
      case Action::Disconnect:
        if (!disconnect_all()) return now + 200us;
        recovery_.on_disconnected();
        break;
      case Action::Resolve:
        resolve_calls();
        break;
    }
  }
}

/// False if a direct call has yet to leave one of the lanes.
bool RemoteExecutor::disconnect_all() {
  bool all = true;
  for (std::uint32_t place = 0; place < workers_.size(); ++place) {
    const unsigned worker = workers_[place];
    auto connection = engine().update(
        [&](Dispatcher& dispatcher) { return dispatcher.take_connection(worker, false); });
    all = all && connection.has_value();
    if (!connection) continue;
    connection->reset();
    const WorkerPosition where = recovery_.post_mortem().position(place);
    engine().update([&](Dispatcher& dispatcher) { dispatcher.disconnected(worker, where); });
  }
  return all;
}

void RemoteExecutor::resolve_calls() {
  const PostMortem& post_mortem = recovery_.post_mortem();
  bool any_failed = false;
  for (std::uint32_t place = 0; place < workers_.size(); ++place) {
    const unsigned worker = workers_[place];
    engine().update([&](Dispatcher& dispatcher) {
      const std::uint64_t answered = dispatcher.worker(worker).lane.answered();
      dispatcher.scheduler().resolve(worker, [&](const Call& call) {
        Loss loss = post_mortem.judge(call, place, answered);
        any_failed = any_failed || loss.has_started();
        return loss;
      });
    });
    const TaskLoss loss{post_mortem.task_progress(place),
                        std::bind_front(&PostMortem::judge_task, &post_mortem, place)};
    any_failed = engine().graph().on_executor_ended(worker, loss) || any_failed;
  }
  process_ = {};
  if (post_mortem.released) return;
  // The errors of the calls that failed with it report its end. If none failed, the log does.
  const bool unexplained = !any_failed && !post_mortem.stopped_for_a_call;
  crashed_at_start_ = post_mortem.own_fault() && unexplained && Clock::now() < opened_ + 1s;
  context_->log(unexplained ? LogLevel::Warning : LogLevel::Detail, post_mortem.summary());
  context_->supervisor->wake();
}

}  // namespace rfaas::detail
