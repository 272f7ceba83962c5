#include "rfaaslib/leases/source.hpp"

#include <random>

#include "base/os/locks.hpp"
#include "base/text.hpp"

namespace rfaas::detail {

using namespace std::chrono_literals;
using base::Clock;

std::shared_ptr<RemoteShare> CoreRequest::take(std::shared_ptr<NodeConnection> node,
                                               const std::string& name, const wire::Acquire& part,
                                               const std::stop_token& stop) const {
  auto share = std::make_shared<RemoteShare>(std::move(node), name, part, transport, *client, stop);
  if (on_asked && part.min_cores == request.cores) on_asked(share);
  share->confirm(stop);
  return share;
}

NodeConnections::NodeConnections(ControlThread& thread, const ClientOptions& options)
    : thread_(thread), key_file_(options.key_file), timeout_(options.peer_timeout) {}

/// The key is read for each connection: the first manager may create it after the client started.
Session::Opener NodeConnections::opener(const std::string& host, std::uint16_t port) {
  return [host, port, credential = control::read_key_file(key_file_), timeout = timeout_](
             control::EventLoop& loop, control::PeerHandlers handlers) {
    return control::Peer::dial(loop, host, port, credential, timeout, std::move(handlers));
  };
}

std::shared_ptr<NodeConnection> NodeConnections::node(const std::string& host, std::uint16_t port) {
  const std::string label = base::format_address(host, port);
  const base::Lock lock(mutex_);
  std::shared_ptr<NodeConnection>& node = nodes_[label];
  if (!node || node->closed()) {
    node = std::make_shared<NodeConnection>(thread_, label, timeout_, opener(host, port));
  }
  return node;
}

std::unique_ptr<Session> NodeConnections::session(const std::string& host, std::uint16_t port) {
  return std::make_unique<Session>(thread_, base::format_address(host, port), timeout_,
                                   opener(host, port), control::PeerHandlers{});
}

void pause_until(base::Deadline deadline, const std::stop_token& stop) {
  base::Mutex mutex;
  base::Lock lock(mutex);
  std::condition_variable_any().wait_until(lock, stop, deadline, [] { return false; });
  if (stop.stop_requested()) throw lease_released();
}

Shares wait_for_capacity(const CoreRequest& demand, const std::stop_token& stop,
                         const std::function<Shares()>& attempt) {
  for (Clock::duration pause = 2ms;; pause = std::min<Clock::duration>(2 * pause, 200ms)) {
    try {
      return attempt();
    } catch (const Error& error) {
      if (error.code() != ErrorCode::NoCapacity || Clock::now() >= demand.wait_until) throw;
    }
    // Uneven pauses keep two clients from taking half of the same cores for ever.
    const Clock::duration jitter(std::random_device{}() % static_cast<unsigned>(pause.count()));
    pause_until(std::min(demand.wait_until, Clock::now() + pause / 2 + jitter), stop);
  }
}

}  // namespace rfaas::detail
