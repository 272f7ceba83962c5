#include <sys/socket.h>

#include "base/os/locks.hpp"
#include "common/control/ids.hpp"
#include "rfaaslib/leases/local_manager.hpp"
#include "rfaaslib/leases/source.hpp"

namespace rfaas::detail {
namespace {

class LocalSource final : public CoreSource {
 public:
  LocalSource(ControlThread& thread, ClientOptions options)
      : thread_(thread), options_(std::move(options)) {
    node()->describe();
  }

  Shares acquire(const CoreRequest& demand, const std::stop_token& stop,
                 std::chrono::nanoseconds& /*connecting*/) override {
    return wait_for_capacity(demand, stop, [&] {
      wire::Acquire request = demand.request;
      request.share = control::random_id();
      return Shares{demand.take(node(), {}, request, stop)};
    });
  }

 private:
  /// Starts another manager if the last one has died.
  std::shared_ptr<NodeConnection> node() {
    const base::Lock lock(mutex_);
    if (node_ && !node_->closed()) return node_;
    manager_.reset();
    auto ends = base::socket_pair(SOCK_STREAM);
    manager_.emplace(ends.second, options_);
    ends.second = {};
    node_ = std::make_shared<NodeConnection>(
        thread_, "the local executor manager", options_.peer_timeout,
        [&](control::EventLoop& loop, control::PeerHandlers handlers) {
          return control::Peer::to_child(loop, std::move(ends.first), options_.peer_timeout,
                                         std::move(handlers));
        });
    return node_;
  }

  ControlThread& thread_;
  ClientOptions options_;
  base::Mutex mutex_;
  std::optional<LocalManager> manager_ RFAAS_GUARDED_BY(mutex_);
  std::shared_ptr<NodeConnection> node_ RFAAS_GUARDED_BY(mutex_);
};

}  // namespace

std::unique_ptr<CoreSource> local_source(ControlThread& thread, const ClientOptions& options) {
  return std::make_unique<LocalSource>(thread, options);
}

}  // namespace rfaas::detail
