#include "rfaaslib/leases/executor.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <future>

#include "common/control/ids.hpp"
#include "rdmalib/os/text.hpp"

namespace rfaas::detail {
namespace {

using namespace std::chrono_literals;
using Lock = std::lock_guard<std::mutex>;

}  // namespace

// --- Starting.

Executor::Executor(std::shared_ptr<const LeaseContext> context, std::shared_ptr<Share> share,
                   std::vector<Worker*> seats)
    : context_(std::move(context)),
      share_(std::move(share)),
      transport_(share_->route().transport),
      id_(control::random_id()),
      seats_(std::move(seats)) {
  post_mortem_.node = share_->node_name();
}

Executor::~Executor() { share_->node().forget(id_); }

std::shared_ptr<Executor> Executor::start(std::shared_ptr<const LeaseContext> context,
                                          std::shared_ptr<Share> share,
                                          std::vector<Worker*> seats) {
  auto self = std::make_shared<Executor>(std::move(context), std::move(share), std::move(seats));
  const LeaseOptions& options = self->context_->options;
  Node& node = self->share_->node();
  node.listen(self->id_, self);
  self->answer_ = node.session().ask(
      wire::StartExecutor{.share = self->share_->id(),
                          .executor = self->id_,
                          .workers = static_cast<std::uint32_t>(self->seats_.size()),
                          .transport = kind_of(self->transport_),
                          .hot_timeout = options.hot_timeout,
                          .load_timeout = options.load_timeout},
      options.load_timeout);
  return self;
}

void Executor::wait_until_loaded(const std::stop_token& stop) {
  started_ = answer_.value().get(stop);  // NOLINT(bugprone-unchecked-optional-access): by start.
  if (started_.workers.size() != seats_.size()) {
    throw Error(ErrorCode::ProtocolError,
                "an executor has another number of workers than was asked");
  }
  context_->dispatcher->set_functions(std::exchange(started_.functions, {}));
}

void Executor::connect(const std::stop_token& stop) {
  Connections connections(seats_.size());
  const auto dial_every = [&](std::size_t first, std::size_t step) {
    for (std::size_t i = first; i < connections.size() && !stop.stop_requested(); i += step) {
      const wire::WorkerAddress& worker = started_.workers[i];
      const bool at_node = transport_ == Transport::Tcp || transport_ == Transport::Fabric;
      const rdmalib::Endpoint endpoint{
          kind_of(transport_), at_node ? share_->node_address() : worker.address, worker.port};
      connections[i] =
          rdmalib::connect(endpoint, started_.token, rdmalib::after(context_->client.peer_timeout),
                           context_->client.source_address,
                           {context_->client.fabric_provider, context_->client.fabric_domain});
    }
  };
  // A connection through rdma_cm or libfabric takes milliseconds, many of them spent waiting.
  const bool slow = transport_ == Transport::Verbs || transport_ == Transport::Fabric;
  const std::size_t threads = std::clamp<std::size_t>(seats_.size() / (slow ? 1 : 8), 1, 8);
  try {
    std::vector<std::future<void>> others;
    for (std::size_t i = 1; i < threads; ++i) {
      others.push_back(std::async(std::launch::async, dial_every, i, threads));
    }
    dial_every(0, threads);
    for (std::future<void>& other : others) other.get();
  } catch (const rdmalib::TransportError& error) {
    this->stop();
    const Lock lock(mutex_);
    if (post_mortem_.own_fault()) {
      throw Error(ErrorCode::LibraryNotLoadable, post_mortem_.summary());
    }
    const bool lost =
        post_mortem_.node_lost ||
        (post_mortem_.report && post_mortem_.report->reason != wire::ExitReason::Stopped);
    throw Error(
        lost ? ErrorCode::ExecutorLost : ErrorCode::TransportUnavailable,
        fmt::format("cannot connect to a worker on {}: {}", to_string(transport_), error.what()));
  }
  if (stop.stop_requested()) throw lease_released();
  const Lock lock(mutex_);
  connections_ = std::move(connections);
  if (const auto process = connections_.front()->peer_process()) process_ = ProcessHandle(*process);
}

void Executor::open() {
  const Lock lock(mutex_);
  opened_ = rdmalib::Clock::now();
  const auto on_trouble = [control = context_->control,
                           weak = weak_from_this()](std::optional<std::string> reason) {
    control->post([weak, reason = std::move(reason)] {
      if (const auto self = weak.lock()) self->on_trouble(reason);
    });
  };
  // If it has died already, the calls that wait go to its replacement and not into the void.
  const bool dead = post_mortem_.report || post_mortem_.node_lost;
  for (std::size_t i = 0; i < seats_.size(); ++i) {
    seats_[i]->attach(
        {dead ? nullptr : std::move(connections_[i]), transport_, post_mortem_.node, on_trouble});
  }
  connections_.clear();
  phase_ = Phase::Open;
  if (dead) end_calls();
  if (!share_->usable()) context_->keeper->wake();
}

// --- Failing.

void Executor::on_output(const std::vector<std::string>& lines) {
  for (const std::string& line : lines) {
    context_->log(LogLevel::FunctionOutput, fmt::format("{}: {}", share_->node_name(), line));
  }
}

void Executor::on_draining() {
  const Lock lock(mutex_);
  if (phase_ != Phase::Open) return;
  pause_all();
  context_->keeper->wake();
}

void Executor::on_ended(const wire::ExecutorEnded& report) {
  const Lock lock(mutex_);
  post_mortem_.report = report;
  end_calls();
}

void Executor::on_node_lost(const Error& error) {
  const Lock lock(mutex_);
  post_mortem_.node_lost = error;
  end_calls();
}

void Executor::on_trouble(const std::optional<std::string>& reason) {
  const Lock lock(mutex_);
  if (phase_ != Phase::Open && phase_ != Phase::Stopping) return;
  if (phase_ == Phase::Open) {
    post_mortem_.connection_lost = reason;
    post_mortem_.stopped_for_a_call = !reason;
    begin_stop();
  }
  // A failed connection waits for the node to tell the cause. A deadline does not.
  if (!reason && fence()) end_calls();
  if (phase_ == Phase::Stopping) context_->keeper->wake();
}

/// Returns whether no call is in flight.
bool Executor::pause_all() {
  bool idle = true;
  for (Worker* worker : seats_) idle = worker->pause() && idle;
  return idle;
}

void Executor::begin_stop() {
  phase_ = Phase::Stopping;
  stop_deadline_ = rdmalib::after(context_->client.peer_timeout);
  pause_all();
  share_->node().session().ask(wire::StopExecutor{id_});
}

/// Sees to it that, once its connections are closed, the executor cannot touch this process's
/// memory. False if only its manager can do that.
bool Executor::fence() {
  if (transport_ != Transport::Shm || post_mortem_.report) return true;
  if (!process_.kill()) return process_.known() && process_.wait(rdmalib::Deadline{});
  // A process that takes longer is stuck in the kernel, and will run no code of its own again.
  static_cast<void>(process_.wait(rdmalib::after(1s)));
  return true;
}

void Executor::end_calls() {
  if (phase_ != Phase::Open && phase_ != Phase::Stopping) return;
  phase_ = Phase::Ended;
  const auto busy = std::ranges::count_if(seats_, [](Worker* worker) { return !worker->pause(); });
  // Another user's executor is not ours to kill, but it ends with a manager that has died.
  if (!fence()) static_cast<void>(process_.wait(rdmalib::after(1s)));
  for (std::uint32_t place = 0; place < seats_.size(); ++place) {
    seats_[place]->detach([&](const Call& call, bool oldest) {
      return post_mortem_.explain({call.callee->name, place, call.status.id, oldest, busy == 1});
    });
  }
  process_ = {};
  if (post_mortem_.released) return;
  died_young_ = post_mortem_.own_fault() && busy == 0 && rdmalib::Clock::now() < opened_ + 1s;
  // The calls that it took with it tell the story. With none, only the log can.
  context_->log(busy == 0 ? LogLevel::Warning : LogLevel::Detail, post_mortem_.summary());
  context_->dispatcher->advance_all();
  context_->keeper->wake();
}

rdmalib::Deadline Executor::end_if_overdue() {
  const Lock lock(mutex_);
  if (rdmalib::Clock::now() >= stop_deadline_) end_calls();
  return phase_ == Phase::Stopping ? stop_deadline_ : rdmalib::never;
}

bool Executor::ended() {
  const Lock lock(mutex_);
  return phase_ == Phase::Ended;
}

bool Executor::died_young() {
  const Lock lock(mutex_);
  return died_young_;
}

// --- Ending in good order.

void Executor::dismiss_all() {
  for (Worker* worker : seats_) connections_.push_back(worker->dismiss());
  phase_ = Phase::Ended;
}

/// A worker hangs up once it has destroyed its state. To close first would look like a failure.
void Executor::wait_for_hang_up(const Connections& connections) const {
  const rdmalib::Deadline deadline = rdmalib::after(context_->client.peer_timeout);
  for (const auto& connection : connections) {
    try {
      while (connection && rdmalib::Clock::now() < deadline) {
        connection->sleep(deadline);
        connection->poll();
      }
    } catch (const rdmalib::TransportError&) {
      // That is the hang-up.
    }
  }
}

void Executor::retire_if_idle() {
  std::unique_lock lock(mutex_);
  if (phase_ != Phase::Open || !pause_all()) return;
  dismiss_all();
  const Connections leaving = std::exchange(connections_, {});
  lock.unlock();
  wait_for_hang_up(leaving);
}

void Executor::shed(unsigned size) {
  Connections leaving;
  {
    const Lock lock(mutex_);
    for (; !seats_.empty() && seats_.back()->index() >= size; seats_.pop_back()) {
      leaving.push_back(seats_.back()->dismiss());
    }
    if (seats_.empty()) phase_ = Phase::Ended;
  }
  const auto count = static_cast<unsigned>(leaving.size());
  if (count == 0) return;
  wait_for_hang_up(leaving);
  if (seats_.empty()) stop();
  share_->shrink(id_, count);
}

void Executor::begin_release() {
  const Lock lock(mutex_);
  post_mortem_.released = true;
  if (phase_ != Phase::Open) return;
  if (pause_all()) {
    dismiss_all();
  } else {
    begin_stop();
  }
}

void Executor::finish() {
  const Lock lock(mutex_);
  end_calls();
  connections_.clear();
}

void Executor::stop() {
  try {
    share_->node().session().ask(wire::StopExecutor{id_}).get();
  } catch (const Error&) {
    // The node is lost, and its executors with it.
  }
}

}  // namespace rfaas::detail
