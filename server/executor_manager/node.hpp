#pragma once

#include <map>
#include <memory>
#include <vector>

#include "common/control/keyring.hpp"
#include "common/wire/cluster_messages.hpp"
#include "server/executor_manager/share.hpp"

namespace rfaas::node {

struct NodeOptions {
  std::string name;
  std::uint32_t cores = 1;
  std::uint64_t memory_mib = 1;
  rdmalib::Settings transport_settings{};
  std::string card_address{};  ///< See NodeCards.
  bool pin_threads = false;    ///< For every lease, whether or not it asks.
  unsigned spares = 0;
  std::uint64_t library_cache_bytes = 0;
};

/// Cores to set aside until a client of `tenant` claims them.
struct Reservation {
  wire::Id share{};
  wire::Id lease{};
  std::string tenant;
  ShareDemand demand;
  std::chrono::milliseconds expiry{};
};

/// Any of these may be empty. They run inside the call that made the change, so they may look at
/// the node, but must post whatever changes it.
struct NodeObserver {
  /// It was reserved, claimed, acquired or shrunk.
  std::function<void(const ShareInfo&)> on_share_changed{};
  /// Its capacity is free again, and its usage is final. Once for each share, claimed or not.
  std::function<void(const ShareInfo&)> on_share_ended{};
  std::function<void()> on_libraries_changed{};
  /// With the grace period when a drain starts, and with nothing when it is called off.
  std::function<void(std::optional<std::chrono::milliseconds>)> on_drain{};
};

/// One machine's cores and memory, and the shares that hold them. Refusals throw Error.
class Node {
 public:
  /// Tenants are admitted if there are `keys` and the sandbox keeps their code from them.
  Node(control::EventLoop& loop, NodeOptions options, const Sandbox& sandbox,
       const control::Keyring* keys);

  [[nodiscard]] wire::NodeInfo info() const;
  [[nodiscard]] bool admits_tenants() const { return tenant_keys_ != nullptr; }
  [[nodiscard]] bool is_idle() const { return shares_.empty(); }
  [[nodiscard]] std::vector<ShareInfo> shares() const;
  [[nodiscard]] const std::vector<FileKey>& libraries() const { return context_.cache.libraries(); }

  /// What the observer refers to must last as long as the loop runs.
  void observe(NodeObserver observer) { observers_.push_back(std::move(observer)); }

  ShareInfo reserve(const Reservation& reservation);

  /// Ends a reservation. Does nothing if it has been claimed, or is gone.
  void cancel(const wire::Id& share);

  /// Ends a lease's shares, and tells their client who did it.
  void end_lease(const wire::EndLease& order);

  /// Takes no new work, and evicts what is left after `grace`. A second drain can only hasten it.
  void drain(std::chrono::milliseconds grace);
  void undrain();

  /// Makes a share for the client, or claims the one that was reserved for it.
  Share& acquire(const wire::Acquire& request, const std::shared_ptr<ClientConnection>& client);

  /// Null if there is none.
  [[nodiscard]] Share* find(const wire::Id& share) const;
  [[nodiscard]] std::vector<Share*> shares_of(const ClientConnection& client) const;

  void refuse_if_draining() const;

 private:
  Share& add_share(const Reservation& reservation);
  void remove_share(const wire::Id& share);
  [[nodiscard]] std::uint32_t quota_of(const std::string& tenant) const;

  template <class Callback, class... Values>
  void tell(Callback NodeObserver::* callback, const Values&... values) const {
    for (const NodeObserver& observer : observers_) {
      if (observer.*callback) (observer.*callback)(values...);
    }
  }

  NodeOptions options_;
  std::string host_identity_;
  const control::Keyring* tenant_keys_;
  NodeContext context_;
  std::map<wire::Id, std::unique_ptr<Share>> shares_;
  std::vector<NodeObserver> observers_;
  std::optional<base::Deadline> evict_at_;
  control::Timer eviction_;
};

}  // namespace rfaas::node
