#include "server/executor_manager/node.hpp"

#include <fmt/core.h>

#include "base/text.hpp"
#include "common/control/ids.hpp"
#include "common/program/log.hpp"
#include "rdmalib/transport/devices.hpp"

namespace rfaas::node {

Node::Node(control::EventLoop& loop, NodeOptions options, const Sandbox& sandbox,
           const control::Keyring* keys)
    : options_(std::move(options)),
      host_identity_(rdmalib::host_identity()),
      tenant_keys_(sandbox.isolates() ? keys : nullptr),
      context_{
          loop,
          {options_.cores, options_.memory_mib},
          {options_.transport_settings, options_.card_address},
          {allowed_cpus(),
           NodeCards(options_.transport_settings, options_.card_address).near_cpus(),
           threads_of_core},
          {options_.library_cache_bytes, [this] { tell(&NodeObserver::on_libraries_changed); }},
          // The cache exists by now, as members are made in order.
          {loop, sandbox, options_.spares, options_.cores,
           [this] { return context_.cache.name(); }()}},
      eviction_(loop) {}

wire::NodeInfo Node::info() const {
  return {.name = options_.name,
          .host_identity = host_identity_,
          .cards = context_.cards.cards(),
          .cores = options_.cores,
          .free_cores = context_.capacity.free_cores(),
          .memory_mib = options_.memory_mib,
          .free_memory_mib = context_.capacity.free_memory_mib(),
          .draining = evict_at_.has_value(),
          .settings = options_.transport_settings};
}

std::vector<ShareInfo> Node::shares() const {
  std::vector<ShareInfo> all;
  all.reserve(shares_.size());
  for (const auto& [id, share] : shares_) all.push_back(share->info());
  return all;
}

ShareInfo Node::reserve(const Reservation& reservation) {
  Share& share = add_share(reservation);
  share.expire_after(reservation.expiry);
  tell(&NodeObserver::on_share_changed, share.info());
  return share.info();
}

void Node::cancel(const wire::Id& share) {
  Share* found = find(share);
  if (found != nullptr && !found->is_claimed()) found->end(wire::ExitReason::Stopped);
}

void Node::end_lease(const wire::EndLease& order) {
  std::vector<Share*> ending;
  for (const auto& [id, share] : shares_) {
    if (share->lease() == order.lease && share->tenant() == order.tenant) {
      ending.push_back(share.get());
    }
  }
  for (Share* share : ending) share->cancel(order.by);
}

void Node::drain(std::chrono::milliseconds grace) {
  const base::Deadline evict_at = base::after(grace);
  if (evict_at_ && *evict_at_ <= evict_at) return;
  log::info("draining: {} shares have {} to end", shares_.size(), base::format_duration(grace));
  evict_at_ = evict_at;
  tell(&NodeObserver::on_drain, std::optional(grace));
  for (const ShareInfo& share : shares()) cancel(share.share);
  eviction_.at(evict_at, [this] {
    for (const ShareInfo& share : shares()) find(share.share)->end(wire::ExitReason::Evicted);
  });
}

void Node::undrain() {
  if (!evict_at_) return;
  log::info("taking new work again");
  evict_at_.reset();
  eviction_.cancel();
  tell(&NodeObserver::on_drain, std::optional<std::chrono::milliseconds>());
}

void Node::refuse_if_draining() const {
  if (evict_at_) throw Error(ErrorCode::NoCapacity, "the node is draining, and takes no new work");
}

Share& Node::acquire(const wire::Acquire& request,
                     const std::shared_ptr<ClientConnection>& client) {
  refuse_if_draining();
  const std::string tenant = client->peer->tenant();
  Share* share = request.granted
                     ? find(request.share)
                     : &add_share({request.share,
                                   request.lease,
                                   tenant,
                                   {request.cores, request.min_cores, request.memory_mib_per_core,
                                    request.cores_per_worker}});
  if (share == nullptr) {
    throw Error(ErrorCode::NoCapacity, "the grant expired before it was claimed");
  }
  if (share->is_claimed() || share->tenant() != tenant) {
    throw Error(ErrorCode::AccessDenied, "the grant belongs to someone else");
  }
  share->claim(client, request, request.pin_threads || options_.pin_threads);
  return *share;
}

Share* Node::find(const wire::Id& share) const {
  const auto found = shares_.find(share);
  return found != shares_.end() ? found->second.get() : nullptr;
}

std::vector<Share*> Node::shares_of(const ClientConnection& client) const {
  std::vector<Share*> theirs;
  for (const auto& [id, share] : shares_) {
    if (share->belongs_to(client)) theirs.push_back(share.get());
  }
  return theirs;
}

Share& Node::add_share(const Reservation& reservation) {
  refuse_if_draining();
  const wire::Id id = reservation.share;
  if (shares_.contains(id)) throw Error(ErrorCode::InvalidArgument, "a share has that id already");
  const Allocation allocation =
      context_.capacity.take(reservation.tenant, reservation.demand, quota_of(reservation.tenant));
  log::debug("share {} of {} takes {} cores and {} MiB", control::to_hex(id), reservation.tenant,
             allocation.cores, allocation.memory_mib());
  Share::Events events{[this, id] { tell(&NodeObserver::on_share_changed, find(id)->info()); },
                       [this, id] { remove_share(id); }};
  auto share = std::make_unique<Share>(
      context_, ShareInfo{id, reservation.lease, reservation.tenant, allocation},
      std::move(events));
  return *shares_.emplace(id, std::move(share)).first->second;
}

void Node::remove_share(const wire::Id& share) {
  const ShareInfo last = find(share)->info();
  shares_.erase(share);
  log::debug("share {} ended after {} calls", control::to_hex(last.share), last.usage.calls);
  tell(&NodeObserver::on_share_ended, last);
}

std::uint32_t Node::quota_of(const std::string& tenant) const {
  if (tenant == control::owner_identity) return 0;
  if (!admits_tenants()) {
    throw Error(ErrorCode::AccessDenied,
                "the node runs functions as plain processes, and so admits only the key's owner");
  }
  for (const control::Tenant& listed : tenant_keys_->tenants()) {
    if (listed.name == tenant) return listed.max_cores;
  }
  throw Error(ErrorCode::AccessDenied,
              fmt::format("the node knows no tenant '{}'", base::printable(tenant)));
}

}  // namespace rfaas::node
