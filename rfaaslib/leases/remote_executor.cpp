// How a RemoteExecutor starts, and ends in good order. executor_failure.cpp has the rest.

#include "rfaaslib/leases/remote_executor.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <future>

#include "common/control/ids.hpp"

namespace rfaas::detail {

using base::Lock;

// --- Starting.

RemoteExecutor::RemoteExecutor(std::shared_ptr<const LeaseContext> context,
                               std::shared_ptr<RemoteShare> share, WorkerIndexes workers)
    : context_(std::move(context)),
      share_(std::move(share)),
      route_(share_->route()),
      id_(control::random_id()),
      started_workers_(workers),
      descriptors_(workers.size(), route_.transport),
      recovery_(share_->node_name(),
                backend_of(route_.transport).needs == rdmalib::Backend::Needs::SameHost,
                context_->client.peer_timeout),
      workers_(std::move(workers)) {}

RemoteExecutor::~RemoteExecutor() { share_->node().forget(id_); }

std::shared_ptr<RemoteExecutor> RemoteExecutor::start(std::shared_ptr<const LeaseContext> context,
                                                      std::shared_ptr<RemoteShare> share,
                                                      WorkerIndexes workers, bool is_restart) {
  auto self =
      std::make_shared<RemoteExecutor>(std::move(context), std::move(share), std::move(workers));
  const LeaseOptions& options = self->context_->options;
  rdmalib::Cards cards;
  for (const rdmalib::CardPair& pair : self->route_.cards) cards.push_back(pair.node);
  NodeConnection& node = self->share_->node();
  node.listen(self->id_, self);
  self->answer_ = node.session().ask(
      wire::StartExecutor{.share = self->share_->id(),
                          .executor = self->id_,
                          .workers = static_cast<std::uint32_t>(self->started_workers_.size()),
                          .transport = backend_of(self->route_.transport).kind,
                          .hot_timeout = options.hot_timeout,
                          .load_timeout = options.load_timeout,
                          .cards = std::move(cards),
                          .settings = rdmalib::agree_settings({}, {}, self->share_->settings()),
                          .application = self->share_->application(),
                          .is_restart = is_restart},
      options.load_timeout);
  return self;
}

WorkerIndexes RemoteExecutor::workers() {
  const Lock lock(mutex_);
  return workers_;
}

std::optional<wire::Obstacle> RemoteExecutor::wait_until_loaded(const std::stop_token& stop) {
  if (started_.workers.empty()) started_ = answer_.value().get(stop);
  return started_.obstacle;
}

std::vector<wire::FunctionInfo> RemoteExecutor::functions() {
  wait_until_loaded({});
  if (started_.workers.size() != started_workers_.size()) {
    throw Error(ErrorCode::ProtocolError,
                "an executor has another number of workers than was asked");
  }
  return std::exchange(started_.functions, {});
}

void RemoteExecutor::dial_workers(Connections& connections, const std::stop_token& stop) {
  const rdmalib::Backend& backend = backend_of(route_.transport);
  // They are one group, since an executor's connections are abandoned together.
  const rdmalib::TransportOptions common{
      .source_address = context_->client.source_address,
      .settings = share_->settings(),
      .group = base::load<std::uint64_t>(id_.data()) | 1,
      .expected_connections = context_->options.cores / context_->options.cores_per_worker};
  const auto dial_every = [&](std::size_t first, std::size_t step) {
    rdmalib::TransportOptions options = common;
    if (started_workers_.size() == 1) options.group = 0;
    for (std::size_t i = first; i < connections.size() && !stop.stop_requested(); i += step) {
      const wire::WorkerAddress& worker = started_.workers[i];
      if (worker.card < route_.cards.size()) options.card = route_.cards[worker.card].client;
      const std::string& address = worker.tcp ? share_->node_address() : worker.address;
      try {
        connections[i] =
            rdmalib::connect({backend.kind, address, worker.port, worker.tcp}, started_.token,
                             base::after(context_->client.peer_timeout), options);
      } catch (const rdmalib::TransportError&) {
        failed_card_ = worker.card;
        throw;
      }
    }
  };
  const bool slow = backend.slow_to_connect;
  const std::size_t threads = std::clamp<std::size_t>(connections.size() / (slow ? 1 : 8), 1, 8);
  std::vector<std::future<void>> others;
  for (std::size_t i = 1; i < threads; ++i) {
    // With no thread to be had, its part is done by `get`.
    others.push_back(
        std::async(std::launch::async | std::launch::deferred, dial_every, i, threads));
  }
  dial_every(0, threads);
  for (std::future<void>& other : others) other.get();
}

void RemoteExecutor::connect(const std::stop_token& stop) {
  // After a failure they outlast the stop, or the executor would end by itself and seem lost.
  Connections connections(started_workers_.size());
  try {
    dial_workers(connections, stop);
  } catch (const rdmalib::TransportError& error) {
    this->stop();
    const Lock lock(mutex_);
    const PostMortem& known = recovery_.post_mortem();
    if (known.own_fault()) throw Error(ErrorCode::LibraryNotLoadable, known.summary());
    const bool lost =
        known.node_lost || (known.report && known.report->reason != wire::ExitReason::Stopped);
    throw Error(lost ? ErrorCode::ExecutorLost : ErrorCode::TransportUnavailable,
                fmt::format("cannot connect to a worker on {}: {}", to_string(route_.transport),
                            error.what()));
  }
  if (stop.stop_requested()) throw lease_released();
  const Lock lock(mutex_);
  connections_ = std::move(connections);
  if (const auto process = connections_.front()->peer_process())
    process_ = base::ProcessHandle(*process);
}

bool RemoteExecutor::ended() {
  const Lock lock(mutex_);
  return recovery_.phase() == Phase::Ended;
}

bool RemoteExecutor::crashed_at_start() {
  const Lock lock(mutex_);
  return crashed_at_start_;
}

void RemoteExecutor::on_output(const wire::ExecutorOutput& output) {
  const unsigned first = started_workers_.front();
  const unsigned last = started_workers_.back();
  for (const auto& [text, place] : output.lines) {
    const bool is_known = place && *place < started_workers_.size();
    const std::string who = is_known || first == last
                                ? fmt::format("worker {}", started_workers_[is_known ? *place : 0])
                                : fmt::format("workers {}-{}", first, last);
    context_->log(LogLevel::FunctionOutput, fmt::format("{}, process {}, node {}: {}", who,
                                                        output.process, share_->node_name(), text));
  }
}

void RemoteExecutor::on_cancelled(const wire::ShareCancelled& notice) {
  if (notice.share != share_->id()) return;
  const Error reason(ErrorCode::LeaseEnded,
                     "the lease was cancelled by " + base::printable(notice.by));
  if (context_->ending->begin(reason)) context_->log(LogLevel::Warning, reason.what());
  context_->supervisor->wake();
}

// --- Ending in good order.

/// Returns whether no call is in flight.
bool RemoteExecutor::pause_all() {
  bool idle = true;
  for (const unsigned worker : workers_) {
    idle =
        engine().update([&](Dispatcher& dispatcher) { return dispatcher.pause(worker); }) && idle;
  }
  return idle;
}

void RemoteExecutor::on_draining() {
  const Lock lock(mutex_);
  if (recovery_.phase() != Phase::Serving) return;
  pause_all();
  context_->supervisor->wake();
}

/// To a paused worker with no calls. Its connection is to be kept until the executor has heard.
std::unique_ptr<rdmalib::Connection> RemoteExecutor::say_goodbye(unsigned worker) {
  return engine().update([&](Dispatcher& dispatcher) {
    auto connection = dispatcher.take_connection(worker, true).value();
    dispatcher.disconnected(worker);
    return connection;
  });
}

RemoteExecutor::Connections RemoteExecutor::say_goodbye_to_all() {
  Connections leaving;
  for (const unsigned worker : workers_) leaving.push_back(say_goodbye(worker));
  recovery_.on_goodbye();
  return leaving;
}

/// A worker hangs up once it has destroyed its state. To close first would look like a failure.
void RemoteExecutor::wait_for_hang_up(const Connections& connections) const {
  const base::Deadline deadline = base::after(context_->client.peer_timeout);
  for (const auto& connection : connections) {
    try {
      while (connection && base::Clock::now() < deadline) {
        connection->sleep(deadline);
        connection->poll();
      }
    } catch (const rdmalib::TransportError&) {
      // That is the hang-up.
    }
  }
}

void RemoteExecutor::retire_if_idle() {
  Connections leaving;
  {
    const Lock lock(mutex_);
    if (recovery_.phase() == Phase::Serving && pause_all()) leaving = say_goodbye_to_all();
  }
  wait_for_hang_up(leaving);
}

void RemoteExecutor::shrink(unsigned size) {
  Connections leaving;
  bool empty = false;
  {
    const Lock lock(mutex_);
    for (; !workers_.empty() && workers_.back() >= size; workers_.pop_back()) {
      leaving.push_back(say_goodbye(workers_.back()));
    }
    empty = workers_.empty();
    if (empty) recovery_.on_goodbye();
  }
  if (leaving.empty()) return;
  wait_for_hang_up(leaving);
  if (empty) stop();
  share_->shrink(id_, static_cast<unsigned>(leaving.size()));
}

void RemoteExecutor::begin_release() {
  const Lock lock(mutex_);
  recovery_.on_release(context_->ending->reason());
  if (recovery_.phase() == Phase::Serving && pause_all()) connections_ = say_goodbye_to_all();
  recover();
}

void RemoteExecutor::finish() {
  Lock lock(mutex_);
  recovery_.stop_waiting();
  for (auto next = recover(); next != base::never; next = recover()) {
    lock.unlock();
    std::this_thread::sleep_until(next);
    lock.lock();
  }
  connections_.clear();
}

void RemoteExecutor::discard() {
  stop();
  share_->shrink(id_, static_cast<unsigned>(started_workers_.size()));
}

void RemoteExecutor::stop() {
  try {
    share_->node().session().ask(wire::StopExecutor{id_}).get();
  } catch (const Error&) {
    // The node is lost, and its executors with it.
  }
}

}  // namespace rfaas::detail
