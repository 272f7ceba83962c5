#include "server/executor_manager/membership.hpp"

namespace rfaas::node {

using std::chrono::milliseconds;
using wire::ShareState;

Membership::Membership(control::EventLoop& loop, Node& node, Service& service,
                       const control::Keyring& keys, const Options& options,
                       settings::Address address)
    : loop_(loop),
      node_(node),
      address_(std::move(address)),
      drain_grace_(options.drain_grace),
      link_(loop, *this, {options.resource_manager, keys.owner(), [&keys] {
                            return cluster::default_outbox_folder(keys.http_token());
                          }}) {
  service.extend({[this](control::Peer& peer, const auto& message) { link_.offer(peer, message); },
                  [this](const control::Peer& peer) { link_.closed(peer); }});
  node.observe({.on_share_changed =
                    [this](const ShareInfo& share) {
                      if (share.claimed) link_.share_changed(record_of(share, false));
                    },
                .on_share_ended =
                    [this](const ShareInfo& share) {
                      link_.share_changed(record_of(share, true));
                      granted_.erase(share.share);
                    },
                .on_libraries_changed = [this] { link_.node_changed(); },
                .on_drain =
                    [this](std::optional<milliseconds> grace) {
                      draining_ = grace.has_value();
                      link_.node_changed();
                    }});
}

void Membership::finish() {
  bool done = false;
  link_.finish([&] {
    done = true;
    loop_.stop();
  });
  while (!done) loop_.run();
}

wire::Join Membership::describe() const {
  const wire::NodeInfo info = node_.info();
  const bool anywhere = address_.host == "0.0.0.0" || address_.host == "::";
  return {.name = info.name,
          .host = anywhere ? "" : address_.host,
          .port = address_.port,
          .cores = info.cores,
          .memory_mib = info.memory_mib,
          .admits_tenants = node_.admits_tenants()};
}

std::vector<wire::ShareRecord> Membership::shares() const {
  std::vector<wire::ShareRecord> records;
  for (const ShareInfo& share : node_.shares()) records.push_back(record_of(share, false));
  return records;
}

std::vector<wire::CachedLibrary> Membership::libraries() const {
  std::vector<wire::CachedLibrary> cached;
  for (const FileKey& key : node_.libraries()) cached.push_back({key.tenant, key.digest});
  return cached;
}

void Membership::reserve(const wire::Reserve& request) {
  node_.reserve({.share = request.share,
                 .lease = request.lease,
                 .tenant = request.tenant,
                 .demand = {request.cores, request.cores, request.memory_mib_per_core},
                 .expiry = request.lifetime});
  granted_.insert(request.share);
}

void Membership::drain(std::optional<milliseconds> grace) {
  node_.drain(grace.value_or(drain_grace_));
}

wire::ShareRecord Membership::record_of(const ShareInfo& share, bool over) const {
  const ShareState if_claimed = over ? ShareState::Ended : ShareState::Running;
  const ShareState if_not = over ? ShareState::Expired : ShareState::Reserved;
  return {.share = share.share,
          .lease = share.lease,
          .tenant = share.tenant,
          .state = share.claimed ? if_claimed : if_not,
          .granted = granted_.contains(share.share),
          .cores = share.allocation.cores,
          .memory_mib = share.allocation.memory_mib(),
          .started = std::chrono::floor<wire::Timestamp>(share.claimed_at.time_since_epoch()),
          .updated = wire::timestamp_now(),
          .usage = share.usage,
          .label = share.label,
          .activity = share.activity};
}

}  // namespace rfaas::node
