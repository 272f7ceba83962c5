#include "rfaaslib/leases/node_connection.hpp"

namespace rfaas::detail {

// A listener may be the last owner of its node, so no handler touches the node after calling one.

NodeConnection::NodeConnection(ControlThread& thread, std::string label,
                               std::chrono::milliseconds timeout, const Session::Opener& open)
    : label_(std::move(label)),
      session_(thread, label_, timeout, open,
               {.on_message = [this](const control::Message& message) { on_message(message); },
                .on_closed =
                    [this](const Error& error) {
                      const Error reason = close_reason_.value_or(error);
                      for (const auto& listener : all_listeners()) listener->on_node_lost(reason);
                    }}),
      info_(session_.ask(wire::DescribeNode{})) {}

NodeConnection::Description NodeConnection::describe(const std::stop_token& stop) {
  Description description{.info = info_.get(stop), .address = {}};
  base::Lock lock(mutex_);
  if (address_.empty()) {
    lock.unlock();
    std::string address = session_.remote_address();
    lock.lock();
    address_ = std::move(address);
  }
  description.address = address_;
  description.same_host = description.info.host_identity == host_identity_;
  return description;
}

void NodeConnection::note_lacking(const wire::Dependency& dependency) {
  const base::Lock lock(mutex_);
  if (lacking_.size() == wire::max_dependencies) lacking_.clear();
  lacking_.insert(dependency.build.id);
}

bool NodeConnection::lacks(const wire::Dependency& dependency) {
  const base::Lock lock(mutex_);
  return lacking_.contains(dependency.build.id);
}

void NodeConnection::listen(const wire::Id& executor, std::weak_ptr<ExecutorListener> listener) {
  const base::Lock lock(mutex_);
  listeners_[executor] = std::move(listener);
}

void NodeConnection::forget(const wire::Id& executor) {
  const base::Lock lock(mutex_);
  listeners_.erase(executor);
}

std::shared_ptr<ExecutorListener> NodeConnection::listener_of(const wire::Id& executor) {
  const base::Lock lock(mutex_);
  const auto found = listeners_.find(executor);
  return found == listeners_.end() ? nullptr : found->second.lock();
}

std::vector<std::shared_ptr<ExecutorListener>> NodeConnection::all_listeners() {
  std::vector<std::shared_ptr<ExecutorListener>> all;
  const base::Lock lock(mutex_);
  for (const auto& entry : listeners_) {
    if (auto listener = entry.second.lock()) all.push_back(std::move(listener));
  }
  return all;
}

void NodeConnection::on_message(const control::Message& message) {
  if (message.is<wire::ExecutorOutput>()) {
    const auto output = message.as<wire::ExecutorOutput>();
    if (const auto listener = listener_of(output.executor)) listener->on_output(output);
  } else if (message.is<wire::WithdrawCalls>()) {
    const auto answer = message.as<wire::WithdrawCalls>();
    if (const auto listener = listener_of(answer.executor)) listener->on_withdrawn(answer.calls);
  } else if (message.is<wire::ExecutorEnded>()) {
    const auto report = message.as<wire::ExecutorEnded>();
    if (const auto listener = listener_of(report.executor)) listener->on_ended(report);
  } else if (message.is<wire::ShareCancelled>()) {
    const auto notice = message.as<wire::ShareCancelled>();
    for (const auto& listener : all_listeners()) listener->on_cancelled(notice);
  } else if (message.is<wire::Draining>()) {
    ++drains_;
    for (const auto& listener : all_listeners()) listener->on_draining();
  } else if (message.is<wire::Failure>()) {
    close_reason_ = message.as_error();
  } else {
    message.refuse();
  }
}

}  // namespace rfaas::detail
