#include "server/resource_manager/ledger.hpp"

#include "common/control/key_file.hpp"

namespace rfaas::cluster {
namespace {

using wire::ShareState;

constexpr const char* every_node = "all";
constexpr const char* open_to_tenants = "tenants";

std::string group_for(const std::string& tenant) {
  return tenant == control::owner_identity ? every_node : open_to_tenants;
}

std::string group_for(const wire::CachedLibrary& library) {
  return std::string(reinterpret_cast<const char*>(library.digest.data()), library.digest.size()) +
         library.tenant;
}

const NodeGroup* find_group(const auto& groups, const std::string& key) {
  const auto found = groups.find(key);
  return found == groups.end() ? nullptr : &found->second;
}

NodeRecord::Membership enter(auto& groups, const std::string& key, const NodeRecord& node,
                             Room room) {
  auto& group = *groups.try_emplace(key).first;
  return {&group, group.second.insert(node, room)};
}

void leave(auto& groups, std::vector<NodeRecord::Membership>& memberships) {
  for (const auto& [group, member] : memberships) {
    group->second.erase(member);
    if (group->second.empty()) groups.erase(groups.find(group->first));
  }
  memberships.clear();
}

/// Unsigned arithmetic wraps, so a negative amount subtracts.
void add_to(auto& counts, const auto& key, std::int64_t amount) {
  const auto at = counts.try_emplace(key, 0).first;
  at->second += static_cast<std::uint64_t>(amount);
  if (at->second == 0) counts.erase(at);
}

Room within(Room size, Room limit) {
  return {limit.cores == 0 ? size.cores : std::min(size.cores, limit.cores),
          limit.memory_mib == 0 ? size.memory_mib : std::min(size.memory_mib, limit.memory_mib)};
}

}  // namespace

/// Keeps the indexes true across any change to a node.
void Ledger::change(const std::string& name, const auto& how) {
  const auto found = nodes_.find(name);
  if (found == nodes_.end()) return;
  NodeRecord& node = found->second;
  free_cores_ -= node.free().cores;
  how(node);
  const Room room = node.free();
  free_cores_ += room.cores;
  for (auto& [group, member] : node.by_free_room) group->second.move(member, room);
}

/// For a change to what a node is, rather than to what it holds.
void Ledger::reshape(NodeRecord& node, const auto& how) {
  leave_groups(node);
  for (const auto& [id, share] : node.shares) count(node, share, -1);
  how();
  for (const auto& [id, share] : node.shares) count(node, share, +1);
  enter_groups(node);
  ++generation_;
}

void Ledger::add(const std::string& name, settings::Address address, const wire::Join& join,
                 Room limit) {
  remove(name);
  NodeRecord& node = nodes_[name];
  node.name = name;
  node.address = std::move(address);
  node.size = {join.cores, join.memory_mib};
  node.admits_tenants = join.admits_tenants;
  set_limit(name, limit);
  apply(name, join.state);
}

void Ledger::set_limit(const std::string& name, Room limit) {
  change(name,
         [&](NodeRecord& node) { reshape(node, [&] { node.lent = within(node.size, limit); }); });
}

void Ledger::apply(const std::string& name, const wire::Report& report) {
  if (report.draining) drain(name);
  change(name, [&](NodeRecord& node) {
    for (const wire::ShareRecord& share : report.shares) put(node, share);
    if (report.libraries) set_libraries(node, *report.libraries);
  });
}

void Ledger::drain(const std::string& name) {
  change(name, [&](NodeRecord& node) {
    if (!node.draining) reshape(node, [&] { node.draining = true; });
  });
}

std::vector<wire::ShareRecord> Ledger::remove(const std::string& name) {
  std::vector<wire::ShareRecord> running;
  const auto found = nodes_.find(name);
  if (found == nodes_.end()) return running;
  NodeRecord& node = found->second;
  free_cores_ -= node.free().cores;
  leave_groups(node);
  for (const auto& [id, share] : node.shares) {
    count(node, share, -1);
    if (share.state == ShareState::Running) running.push_back(share);
  }
  nodes_.erase(found);
  ++generation_;
  return running;
}

void Ledger::update(const std::string& name, const wire::ShareRecord& share) {
  change(name, [&](NodeRecord& node) { put(node, share); });
}

void Ledger::confirm(const std::string& name, const wire::Id& share) {
  change(name, [&](NodeRecord& node) {
    const auto found = node.shares.find(share);
    if (found == node.shares.end()) return;
    found->second.state = std::max(found->second.state, ShareState::Reserved);
  });
}

void Ledger::release(const std::string& name, const wire::Id& share) {
  change(name, [&](NodeRecord& node) { erase(node, share); });
}

std::vector<Pick> Ledger::choose(const Demand& demand, const wire::CachedLibrary& library,
                                 const NodeNames& avoid) const {
  const NodeGroup* all = find_group(by_free_room_, group_for(library.tenant));
  if (all == nullptr || free_cores_ < demand.min_cores) return {};
  return place(demand, find_group(by_free_room_, group_for(library)), *all, avoid);
}

bool Ledger::could_hold(const Demand& demand, const std::string& tenant,
                        const NodeNames& avoid) const {
  const NodeGroup* all = find_group(by_lent_room_, group_for(tenant));
  const Demand least{demand.min_cores, demand.min_cores, demand.memory_mib_per_core, demand.step};
  return all != nullptr && !place(least, nullptr, *all, avoid).empty();
}

std::uint64_t Ledger::cores_held_by(const std::string& tenant) const {
  const auto found = cores_by_tenant_.find(tenant);
  return found == cores_by_tenant_.end() ? 0 : found->second;
}

bool Ledger::must_move(const std::string& tenant, const wire::Id& lease) const {
  return draining_shares_.contains({tenant, lease});
}

const NodeRecord* Ledger::find(const std::string& name) const {
  const auto found = nodes_.find(name);
  return found == nodes_.end() ? nullptr : &found->second;
}

void Ledger::enter_groups(NodeRecord& node) {
  if (node.draining) return;
  std::vector<std::string> keys{every_node};
  if (node.admits_tenants) keys.emplace_back(open_to_tenants);
  for (const auto& key : keys)
    node.by_lent_room.push_back(enter(by_lent_room_, key, node, node.lent));

  for (const wire::CachedLibrary& library : node.libraries) {
    if (!node.admits_tenants && library.tenant != control::owner_identity) continue;
    std::string key = group_for(library);
    if (std::ranges::find(keys, key) == keys.end()) keys.push_back(std::move(key));
  }
  for (const auto& key : keys) {
    node.by_free_room.push_back(enter(by_free_room_, key, node, node.free()));
  }
}

void Ledger::leave_groups(NodeRecord& node) {
  leave(by_free_room_, node.by_free_room);
  leave(by_lent_room_, node.by_lent_room);
}

void Ledger::set_libraries(NodeRecord& node, const std::vector<wire::CachedLibrary>& libraries) {
  const auto kept =
      std::span(libraries).first(std::min(libraries.size(), wire::max_reported_libraries));
  leave_groups(node);
  node.libraries.assign(kept.begin(), kept.end());
  enter_groups(node);
}

void Ledger::put(NodeRecord& node, const wire::ShareRecord& share) {
  const auto found = node.shares.find(share.share);
  if (found != node.shares.end() && share.state < found->second.state) return;
  if (found != node.shares.end()) add_news(node, found->second, share);
  erase(node, share.share);
  if (share.state > ShareState::Running) return;
  node.shares.emplace(share.share, share);
  count(node, share, +1);
}

/// A share that a node brings along as it links counts from then on, so that none counts twice.
void Ledger::add_news(NodeRecord& node, const wire::ShareRecord& before,
                      const wire::ShareRecord& now) {
  const auto growth = [](std::uint64_t from, std::uint64_t to) { return to - std::min(from, to); };
  const std::uint64_t restarts = growth(before.activity.restarts, now.activity.restarts);
  totals_.calls += growth(before.usage.calls, now.usage.calls);
  totals_.restarts += restarts;
  node.restarts += restarts;
  for (const auto& [code, count] : now.activity.failures) {
    const auto known = before.activity.failures.find(code);
    totals_.failures[code] +=
        growth(known != before.activity.failures.end() ? known->second : 0, count);
  }
  if (now.activity.last_error != before.activity.last_error) {
    node.last_error = now.activity.last_error;
  }
}

void Ledger::erase(NodeRecord& node, const wire::Id& share) {
  const auto removed = node.shares.extract(share);
  if (removed) count(node, removed.mapped(), -1);
}

void Ledger::count(NodeRecord& node, const wire::ShareRecord& share, std::int64_t sign) {
  const auto factor = static_cast<std::uint64_t>(sign);
  node.held_cores += factor * share.cores;
  node.held_memory_mib += factor * share.memory_mib;
  if (share.granted) node.granted_memory_mib += factor * share.memory_mib;
  if (node.draining) {
    add_to(draining_shares_, std::pair(share.tenant, share.lease), sign);
  } else {
    add_to(cores_by_tenant_, share.tenant, sign * share.cores);
  }
}

}  // namespace rfaas::cluster
