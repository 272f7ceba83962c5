#include "server/resource_manager/node_registry.hpp"

#include "common/program/log.hpp"
#include "common/settings/spelling.hpp"

namespace rfaas::cluster {
namespace {

using namespace std::chrono_literals;

/// How long a node that registered itself is shown as down.
constexpr auto memory_of_the_dead = 10min;

/// With many nodes down, dials are spread out to one in this time.
constexpr auto time_per_dial = 2ms;

settings::Address address_of(const settings::ExecutorEntry& entry) {
  return {entry.address, entry.port};
}

Room limit_of(const std::optional<settings::ExecutorEntry>& entry) {
  return entry ? Room{entry->cores, entry->memory_mib} : Room{};
}

void check(const wire::Join& join) {
  if (!settings::is_node_name(join.name) || (!join.host.empty() && !settings::is_host(join.host)) ||
      join.port == 0 || join.cores > settings::max_node_cores ||
      join.memory_mib > settings::max_memory_mib) {
    throw Error(ErrorCode::InvalidArgument,
                fmt::format("the node {} has an invalid name, address or size",
                            settings::shown(join.name)));
  }
}

}  // namespace

NodeRegistry::NodeRegistry(control::EventLoop& loop, Ledger& ledger, UsageRecorder& recorder,
                           control::Credential owner, std::chrono::milliseconds timeout,
                           Events events)
    : loop_(loop),
      ledger_(ledger),
      recorder_(recorder),
      owner_(std::move(owner)),
      timeout_(timeout),
      events_(std::move(events)) {}

void NodeRegistry::list(const settings::ExecutorEntry& entry, std::chrono::milliseconds delay) {
  const std::string& name = entry.node;
  const std::string address = to_string(address_of(entry));
  if (const auto other = listed_by_address_.find(address);
      other != listed_by_address_.end() && other->second != name) {
    throw Error(ErrorCode::InvalidArgument,
                fmt::format("{} is the address of the node {}; remove that one first", address,
                            settings::shown(other->second)));
  }
  Member& known = member(name);
  unregister(known);
  known.listed = entry;
  listed_by_address_[address] = name;

  if (known.dialled_here && known.address != address_of(entry)) unlink(name);
  const bool was_removed = std::exchange(known.removed, false);
  if (!known.linked) {
    known.peer.reset();
    known.address = address_of(entry);
    known.problem = "it has not answered yet";
    known.backoff = {};
    known.timer.at(base::after(delay), [this, name] { dial(name); });
  } else if (was_removed) {
    invite(name);
  } else {
    ledger_.set_limit(name, limit_of(entry));
  }
  events_.membership_changed();
  events_.capacity_changed();
}

bool NodeRegistry::remove(const std::string& name, std::optional<std::chrono::milliseconds> grace) {
  const auto found = members_.find(name);
  if (found == members_.end()) return false;
  Member& known = found->second;
  log::info("removing the node {}", name);
  unregister(known);
  known.removed = true;
  if (known.instance) unacknowledged_removals_.insert(*known.instance);
  if (known.linked) {
    known.peer->notify(wire::Remove{grace});
    ledger_.drain(name);
  } else {
    forget(name);
  }
  events_.membership_changed();
  events_.capacity_changed();
  return true;
}

bool NodeRegistry::admit(const std::shared_ptr<control::Peer>& peer,
                         const control::Message& message) {
  if (!peer->is_owner()) throw Error(ErrorCode::AccessDenied, "a node needs the owner's key");
  const auto join = message.as<wire::Join>();
  check(join);
  if (peer->timeout() != timeout_) {
    peer->reply(message.request, wire::Joined{timeout_});
    return false;
  }
  if (const auto same = names_by_instance_.find(join.instance);
      same != names_by_instance_.end() && members_.at(same->second).linked) {
    const std::string name = same->second;
    // The node prefers an invitation, so this is most likely a dial that it has given up since.
    if (members_.at(name).dialled_here) {
      throw Error(ErrorCode::InvalidArgument, "it is linked already, as " + settings::shown(name));
    }
    unlink(name);
  }
  Member& known = member(join.name);
  if (known.linked) {
    throw Error(ErrorCode::InvalidArgument,
                fmt::format("the node at {} is called {} too; give each its own name with --name",
                            to_string(known.address), settings::shown(join.name)));
  }
  known.peer = peer;
  known.dialled_here = false;
  known.address = {join.host.empty() ? peer->remote_address() : join.host, join.port};
  peer->set_handlers(handlers_for(join.name));
  peer->reply(message.request, wire::Joined{timeout_});
  link(join.name, join);
  if (unacknowledged_removals_.erase(join.instance) > 0 && !known.listed)
    remove(join.name, std::nullopt);
  return true;
}

control::Peer* NodeRegistry::link_to(const std::string& name) const {
  const auto found = members_.find(name);
  return found != members_.end() && found->second.linked ? found->second.peer.get() : nullptr;
}

void NodeRegistry::refresh() {
  if (base::Clock::now() < next_refresh_) return;
  const auto nodes = static_cast<std::int64_t>(ledger_.nodes().size());
  next_refresh_ = base::after(std::max<base::Clock::duration>(250ms, nodes * 500us));
  for (const auto& [name, node] : ledger_.nodes()) {
    if (!node.shares.empty()) link_to(name)->notify(wire::Refresh{});
  }
}

std::vector<wire::NodeRow> NodeRegistry::rows() const {
  std::vector<wire::NodeRow> rows;
  rows.reserve(members_.size());
  for (const auto& [name, known] : members_) {
    const NodeRecord* node = ledger_.find(name);
    const Room lent = node != nullptr ? node->lent
                      : known.listed  ? limit_of(known.listed)
                                      : known.size;
    const Room free = node != nullptr ? node->free() : Room{};
    const auto state = node == nullptr  ? wire::NodeState::Down
                       : node->draining ? wire::NodeState::Draining
                                        : wire::NodeState::Up;
    rows.push_back({name, known.address.host, known.address.port, state, lent.cores, free.cores,
                    lent.memory_mib, free.memory_mib, known.problem});
    if (node == nullptr) continue;
    rows.back().held_cores = static_cast<std::uint32_t>(node->held_cores);
    wire::Activity& activity = rows.back().activity;
    for (const auto& [id, share] : node->shares) activity.add(share.activity);
    activity.restarts = std::max(activity.restarts, node->restarts);
    activity.last_error = node->last_error;
    activity.failures.clear();
  }
  return rows;
}

std::vector<settings::ExecutorEntry> NodeRegistry::entries() const {
  std::vector<settings::ExecutorEntry> entries;
  std::set<std::string> addresses;
  for (const auto& [name, known] : members_) {
    const NodeRecord* node = ledger_.find(name);
    const std::string address = to_string(known.address);
    if (known.listed) {
      entries.push_back(*known.listed);
    } else if (node != nullptr && !node->draining && !listed_by_address_.contains(address) &&
               addresses.insert(address).second) {
      entries.push_back(
          {name, known.address.host, known.address.port, known.size.cores, known.size.memory_mib});
    }
  }
  return entries;
}

NodeRegistry::Member& NodeRegistry::member(const std::string& name) {
  return members_.try_emplace(name, loop_).first->second;
}

void NodeRegistry::dial(const std::string& name) {
  Member& known = members_.at(name);
  known.address = address_of(*known.listed);
  known.dialled_here = true;
  known.peer = control::Peer::dial(loop_, known.address.host, known.address.port, owner_, timeout_,
                                   handlers_for(name));
  invite(name);
}

void NodeRegistry::invite(const std::string& name) {
  members_.at(name).peer->ask(wire::Invite{name}, [this, name](const auto& answer) {
    if (const auto* error = std::get_if<Error>(&answer)) {
      disconnected(name, error->what());
      return;
    }
    const auto& join = std::get<wire::Join>(answer);
    if (members_.at(name).removed) return;
    unacknowledged_removals_.erase(join.instance);
    const auto same = names_by_instance_.find(join.instance);
    if (same != names_by_instance_.end() && same->second != name) {
      // It had registered under its own name. Its shares carry on under the operator's.
      const std::string old_name = same->second;
      if (members_.at(old_name).linked) {
        ledger_.remove(old_name);
        disconnected(old_name, "it is now called " + settings::shown(name));
      }
      if (members_.contains(old_name) && !members_.at(old_name).listed) forget(old_name);
    }
    link(name, join);
  });
}

control::PeerHandlers NodeRegistry::handlers_for(const std::string& name) {
  return {[this, name](const control::Message& message) { receive(name, message); },
          [this, name](const Error& error) { disconnected(name, error.what()); }};
}

void NodeRegistry::link(const std::string& name, const wire::Join& join) {
  Member& known = members_.at(name);
  known.timer.cancel();
  known.linked = true;
  known.removed = false;
  drop_instance(name);
  known.instance = join.instance;
  known.size = {std::min(join.cores, settings::max_node_cores),
                std::min(join.memory_mib, settings::max_memory_mib)};
  known.problem.clear();
  known.backoff = {};
  names_by_instance_[join.instance] = name;
  ledger_.add(name, known.address, join, limit_of(known.listed));
  recorder_.record(join.state.shares);
  log::info("the node {} at {} is up, with {} cores and {} MiB", name, to_string(known.address),
            join.cores, join.memory_mib);
  events_.membership_changed();
  events_.capacity_changed();
}

void NodeRegistry::receive(const std::string& name, const control::Message& message) {
  const Member& known = members_.at(name);
  if (message.is<wire::Leave>()) {
    disconnected(name, "it has drained");
    return;
  }
  if (!known.linked || !message.is<wire::Report>()) {
    message.refuse();
    return;
  }
  const auto report = message.as<wire::Report>();
  if (report.draining) {
    unacknowledged_removals_.erase(*known.instance);
    if (!ledger_.find(name)->draining) events_.membership_changed();
  }
  ledger_.apply(name, report);
  std::function<void()> acknowledge;
  if (message.request != 0) {
    acknowledge = [weak = std::weak_ptr(known.peer), request = message.request] {
      if (const auto peer = weak.lock()) peer->reply(request, wire::Done{});
    };
  }
  recorder_.record(report.shares, std::move(acknowledge));
  events_.capacity_changed();
}

void NodeRegistry::unlink(const std::string& name) {
  Member& known = members_.at(name);
  known.peer.reset();
  if (!std::exchange(known.linked, false)) return;
  std::vector<wire::ShareRecord> running = ledger_.remove(name);
  for (wire::ShareRecord& share : running) share.state = wire::ShareState::Lost;
  recorder_.record(running);
  events_.lost(name);
}

void NodeRegistry::disconnected(const std::string& name, const std::string& reason) {
  Member& known = members_.at(name);
  const NodeRecord* node = ledger_.find(name);
  const bool leaving = known.removed || (node != nullptr && node->draining);
  const bool was_linked = known.linked;
  if (leaving) {
    log::info("the node {} has left", name);
  } else if (std::exchange(known.problem, reason) != reason) {
    log::warning("the node {} is down: {}", name, reason);
  }
  unlink(name);
  if (known.listed) {
    const auto down = static_cast<std::int64_t>(members_.size() - ledger_.nodes().size());
    known.backoff = std::clamp(known.backoff * 2, 50ms, std::max(500ms, time_per_dial * down));
    known.timer.at(base::after(known.backoff), [this, name] { dial(name); });
  } else if (leaving) {
    forget(name);
  } else {
    known.timer.at(base::after(memory_of_the_dead), [this, name] { forget(name); });
  }
  if (!was_linked) return;
  events_.membership_changed();
  events_.capacity_changed();
}

void NodeRegistry::unregister(Member& known) {
  if (known.listed) listed_by_address_.erase(to_string(address_of(*known.listed)));
  known.listed.reset();
}

void NodeRegistry::drop_instance(const std::string& name) {
  const std::optional<wire::Id>& instance = members_.at(name).instance;
  const auto found = instance ? names_by_instance_.find(*instance) : names_by_instance_.end();
  if (found != names_by_instance_.end() && found->second == name) names_by_instance_.erase(found);
}

void NodeRegistry::forget(const std::string& name) {
  drop_instance(name);
  members_.erase(name);
}

}  // namespace rfaas::cluster
