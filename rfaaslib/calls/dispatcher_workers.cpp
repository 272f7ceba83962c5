// How a Dispatcher's workers get and lose their connections. dispatcher.cpp has the call path.

#include <sys/epoll.h>

#include "rfaaslib/calls/dispatcher.hpp"

namespace rfaas::detail {

RemoteWorker& Dispatcher::worker(unsigned index) {
  while (workers_.size() <= index) {
    workers_.push_back(std::make_unique<RemoteWorker>());
    workers_.back()->index = static_cast<unsigned>(workers_.size() - 1);
    to_poll_.reserve(workers_.capacity());
    scheduler_.reserve(workers_.back()->index + 1);
    cores_.reserve(workers_.back()->index + 1);
  }
  return *workers_[index];
}

bool Dispatcher::attach(unsigned index, std::unique_ptr<rdmalib::Connection> connection,
                        WorkerRoute route) {
  RemoteWorker& worker = this->worker(index);
  worker.route = std::move(route);
  if (trace_) trace_->name_worker(index, worker.route.node);
  worker.usable = connection != nullptr;
  if (worker.usable) worker.lane.open(std::move(connection));
  const bool has_lost_state = worker.usable && on_started(worker);
  scheduler_.attach(index, worker.usable);
  after_replies(worker);
  on_workers_changed();
  return has_lost_state;
}

void Dispatcher::resize(unsigned workers) {
  const unsigned before = scheduler_.size();
  on_resized(before, workers);
  scheduler_.resize(workers);
  for (unsigned index = workers; index < before; ++index) workers_[index]->lane.acquire();
  for (unsigned index = before; index < workers; ++index) after_replies(*workers_[index]);
}

void Dispatcher::withdrawn(unsigned index, const wire::Withdrawal& answer) {
  scheduler_.withdrawn(index, answer);
  after_replies(*workers_[index]);
}

bool Dispatcher::retire(unsigned index, const Error& error) {
  Lane& lane = workers_[index]->lane;
  if (!lane.acquire() || lane.has_kept_result() || scheduler_.has_calls(index) ||
      workers_[index]->is_held)
    return false;
  refuse(index, error);
  return true;
}

void Dispatcher::refuse(unsigned index, const Error& error) {
  scheduler_.refuse(index, error);
  on_workers_changed();
}

void Dispatcher::refuse_all(const Error& error) {
  for (const auto& worker : workers_) {
    scheduler_.refuse(worker->index, error);
    worker->lane.acquire();
  }
}

bool Dispatcher::pause(unsigned index) {
  RemoteWorker& worker = *workers_[index];
  if (scheduler_.is_open(index)) on_workers_changed();
  scheduler_.pause(index);
  if (!worker.lane.acquire()) return false;
  flush();
  if (worker.busy.is_linked() && reap(worker)) after_replies(worker);
  return scheduler_.in_flight(index).empty() && !worker.lane.has_kept_result() && !worker.is_held;
}

std::optional<std::unique_ptr<rdmalib::Connection>> Dispatcher::take_connection(unsigned index,
                                                                                bool goodbye) {
  RemoteWorker& worker = *workers_[index];
  pause(index);
  if (!worker.lane.is_acquired()) return std::nullopt;
  if (rdmalib::Connection* connection = worker.lane.connection()) {
    if (!goodbye) connection->abandon_output();
    if (goodbye && worker.usable && worker.lane.has_room()) {
      use_connection(worker, [&] { worker.lane.send_goodbye(); });
    }
    ::epoll_ctl(epoll_, EPOLL_CTL_DEL, connection->wake_descriptor(), nullptr);
  }
  worker.usable = worker.armed = false;
  worker.route.executor.reset();
  worker.link_order.clear();
  on_workers_changed();
  mark_idle(worker);
  return worker.lane.take_connection();
}

void Dispatcher::disconnected(unsigned index, const WorkerPosition& where) {
  workers_[index]->lane.forget_all();
  scheduler_.disconnected(index, where);
}

// --- For the task graph.

[[gnu::noinline]] void Dispatcher::send_link_order(RemoteWorker& worker) {
  if (!worker.usable || !worker.lane.acquire() || !worker.lane.has_room()) return;
  use_connection(worker, [&] { worker.lane.send_open_link(std::exchange(worker.link_order, {})); });
  mark_busy(worker);
}

void Dispatcher::open_link(unsigned index, wire::Blob order) {
  workers_[index]->link_order = std::move(order);
  send_link_order(*workers_[index]);
}

std::uint64_t Dispatcher::add_fence(unsigned index) {
  workers_[index]->lane.acquire();  // A direct call would overtake.
  return scheduler_.add_fence(index);
}

void Dispatcher::remove_fence(unsigned index, std::uint64_t fence) {
  scheduler_.remove_fence(index, fence);
  after_replies(*workers_[index]);
}

}  // namespace rfaas::detail
