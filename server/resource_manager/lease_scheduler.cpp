#include "server/resource_manager/lease_scheduler.hpp"

#include <fmt/core.h>

#include "common/settings/executors_database.hpp"

namespace rfaas::cluster {
namespace {

using namespace std::chrono_literals;

/// How long a request passes over a node that has refused it.
constexpr auto refusal_pause = 100ms;
constexpr std::chrono::milliseconds longest_wait = 24h * 365;
constexpr std::size_t max_avoided = 4096;

Demand demand_of(const wire::Place& place) {
  const Demand demand{place.cores, place.min_cores == 0 ? place.cores : place.min_cores,
                      place.memory_mib_per_core, place.cores_per_worker};
  if (demand.cores == 0 || demand.cores > wire::max_lease_cores ||
      demand.min_cores > demand.cores) {
    throw Error(ErrorCode::InvalidArgument,
                fmt::format("cannot lease {} cores, and at least {}: a lease has 1 to {}",
                            place.cores, demand.min_cores, wire::max_lease_cores));
  }
  if (demand.step == 0 || demand.cores % demand.step != 0 || demand.min_cores % demand.step != 0) {
    throw Error(ErrorCode::InvalidArgument,
                fmt::format("cannot divide {} to {} cores among workers of {}", demand.min_cores,
                            demand.cores, demand.step));
  }
  if (demand.memory_mib_per_core > settings::max_memory_mib) {
    throw Error(ErrorCode::NoCapacity,
                fmt::format("no node has {} MiB of memory for a core", demand.memory_mib_per_core));
  }
  if (place.avoid.size() > max_avoided ||
      !std::ranges::all_of(place.avoid, settings::is_node_name)) {
    throw Error(ErrorCode::InvalidArgument,
                fmt::format("a request may avoid up to {} nodes, by their names", max_avoided));
  }
  return demand;
}

std::string describe(const Demand& demand) {
  return fmt::format("{} core{}{}{}", demand.min_cores, demand.min_cores == 1 ? "" : "s",
                     demand.step == 1 ? "" : fmt::format(" in groups of {}", demand.step),
                     demand.memory_mib_per_core == 0
                         ? ""
                         : fmt::format(" with {} MiB each", demand.memory_mib_per_core));
}

}  // namespace

LeaseScheduler::LeaseScheduler(Ledger& ledger, Effects effects, Limits limits)
    : ledger_(ledger), effects_(std::move(effects)), limits_(limits) {}

LeaseScheduler::Ticket LeaseScheduler::submit(const wire::Place& place, std::string tenant,
                                              std::uint32_t quota, Time now) {
  const Demand demand = demand_of(place);
  if (quota != 0 && demand.min_cores > quota) {
    throw Error(ErrorCode::AccessDenied, fmt::format("cannot lease {}: the quota of {} is {}",
                                                     describe(demand), tenant, quota));
  }
  if (requests_.size() >= limits_.max_requests) {
    throw Error(ErrorCode::NoCapacity,
                fmt::format("{} requests are waiting already; try again later", requests_.size()));
  }
  Request& request = requests_[++last_ticket_];
  request.ticket = last_ticket_;
  request.lease = place.lease;
  request.moving = ledger_.must_move(tenant, place.lease);
  request.library = {std::move(tenant), place.library};
  request.demand = demand;
  request.quota = quota;
  request.may_wait = place.wait > 0ms;
  request.deadline =
      std::max(limits_.ready, now + std::clamp(place.wait, limits_.minimum_wait, longest_wait));
  request.avoid.insert(place.avoid.begin(), place.avoid.end());
  enqueue(request, request.deadline);
  return request.ticket;
}

void LeaseScheduler::abandon(Ticket ticket) {
  const auto found = requests_.find(ticket);
  if (found == requests_.end()) return;
  dequeue(found->second);
  withdraw(found->second);
  requests_.erase(found);
}

void LeaseScheduler::reserved(const wire::Id& share) {
  const auto held = unconfirmed_.extract(share);
  if (!held) return;
  Request& request = *held.mapped().request;
  ledger_.confirm(held.mapped().node, share);
  if (--request.unconfirmed > 0) return;

  // While a slow node was awaited, another may have gone, or let its reservation expire.
  const bool intact = std::ranges::all_of(request.grants, [this](const wire::Grant& grant) {
    const NodeRecord* node = ledger_.find(grant.node);
    return node != nullptr && !node->draining && node->shares.contains(grant.share);
  });
  if (intact) {
    finish(request, wire::Placed{std::move(request.grants)});
  } else {
    withdraw(request);
    enqueue(request, request.deadline);
  }
}

void LeaseScheduler::refused(const wire::Id& share, const Error& reason, Time now) {
  const auto held = unconfirmed_.extract(share);
  if (!held) return;
  auto& [request, node] = held.mapped();
  withdraw(*request);
  request->last_refusal = fmt::format("{} did not set them aside: {}", node, reason.what());
  if (request->avoid.insert(node).second) request->refusers.push_back(node);
  request->judged_at = 0;
  enqueue(*request, std::min(request->deadline, now + refusal_pause));
}

void LeaseScheduler::lost(const std::string& node, Time now) {
  std::vector<wire::Id> unanswered;
  for (const auto& [share, reservation] : unconfirmed_) {
    if (reservation.node == node) unanswered.push_back(share);
  }
  for (const wire::Id& share : unanswered) {
    refused(share, {ErrorCode::Unreachable, "it went down"}, now);
  }
}

void LeaseScheduler::advance(Time now) {
  serve_line();
  while (next_wake() <= now) {
    while (next_wake() <= now) {
      Request& request = requests_.at(wakes_.begin()->second);
      dequeue(request);
      for (const std::string& node : std::exchange(request.refusers, {})) request.avoid.erase(node);
      request.judged_at = 0;
      if (request.deadline <= now) {
        finish(request, explain_failure(request));
      } else {
        enqueue(request, request.deadline);
      }
    }
    serve_line();
  }
}

LeaseScheduler::Time LeaseScheduler::next_wake() const {
  return wakes_.empty() ? base::never : wakes_.begin()->first;
}

void LeaseScheduler::enqueue(Request& request, Time wake) {
  request.wake = wake;
  line_.emplace(turn_of(request), &request);
  wakes_.emplace(wake, request.ticket);
}

void LeaseScheduler::dequeue(const Request& request) {
  line_.erase(turn_of(request));
  wakes_.erase({request.wake, request.ticket});
}

/// One that no release by others could help, for its size or its quota, holds nobody up.
void LeaseScheduler::serve_line() {
  for (auto next = line_.begin(); next != line_.end() && ledger_.free_cores() > 0;) {
    Request& request = *(next++)->second;
    if (allowance(request) < request.demand.min_cores) continue;
    if (request.judged_at == ledger_.generation() && !request.feasible) continue;
    if (!try_to_reserve(request) && feasible(request) && request.may_wait) return;
  }
}

std::uint32_t LeaseScheduler::allowance(const Request& request) const {
  if (request.quota == 0) return request.demand.cores;
  const std::uint64_t held = ledger_.cores_held_by(request.library.tenant);
  if (held >= request.quota) return 0;
  const std::uint32_t left = request.quota - static_cast<std::uint32_t>(held);
  return std::min(request.demand.cores, left - left % request.demand.step);
}

bool LeaseScheduler::feasible(Request& request) const {
  if (std::exchange(request.judged_at, ledger_.generation()) != ledger_.generation()) {
    request.feasible = ledger_.could_hold(request.demand, request.library.tenant, request.avoid);
  }
  return request.feasible;
}

bool LeaseScheduler::try_to_reserve(Request& request) {
  Demand demand = request.demand;
  demand.cores = allowance(request);
  const std::vector<Pick> picks = ledger_.choose(demand, request.library, request.avoid);
  if (picks.empty()) return false;
  dequeue(request);
  request.unconfirmed = picks.size();
  for (const auto& [node, cores] : picks) {
    const wire::Reserve reserve{.share = effects_.new_id(),
                                .lease = request.lease,
                                .tenant = request.library.tenant,
                                .cores = cores,
                                .memory_mib_per_core = demand.memory_mib_per_core == 0
                                                           ? node->fair_share()
                                                           : demand.memory_mib_per_core,
                                .lifetime = limits_.grant_lifetime};
    ledger_.update(node->name, {.share = reserve.share,
                                .lease = reserve.lease,
                                .tenant = reserve.tenant,
                                .granted = true,
                                .cores = cores,
                                .memory_mib = cores * reserve.memory_mib_per_core});
    request.grants.push_back(
        {reserve.share, node->name, node->address.host, node->address.port, cores});
    unconfirmed_.emplace(reserve.share, Reservation{&request, node->name});
    effects_.reserve(node->name, reserve);
  }
  return true;
}

void LeaseScheduler::withdraw(Request& request) {
  for (const wire::Grant& grant : std::exchange(request.grants, {})) {
    unconfirmed_.erase(grant.share);
    ledger_.release(grant.node, grant.share);
    effects_.withdraw(grant.node, {grant.share});
  }
}

void LeaseScheduler::finish(const Request& request, const Answer& answer) {
  const Ticket ticket = request.ticket;
  requests_.erase(ticket);
  effects_.answer(ticket, answer);
}

Error LeaseScheduler::explain_failure(Request& request) const {
  const std::string& tenant = request.library.tenant;
  std::string reason;
  if (ledger_.nodes().empty()) {
    reason = "no node is up (see rfaas status)";
  } else if (!ledger_.could_hold({1, 1, 0}, tenant, {})) {
    reason = fmt::format(
        "no node takes work from {}; a draining one takes none, and one with the process sandbox "
        "only the owner's",
        tenant);
  } else if (!feasible(request)) {
    reason = "the nodes that it may use have less than that in all (see rfaas status)";
  } else if (allowance(request) < request.demand.min_cores) {
    reason = fmt::format("{} holds {} cores of its quota of {}", tenant,
                         ledger_.cores_held_by(tenant), request.quota);
  } else if (!request.last_refusal.empty()) {
    reason = request.last_refusal;
  } else if (!ledger_.choose(request.demand, request.library, request.avoid).empty()) {
    reason = "earlier requests are waiting for the free cores; let this one wait too";
  } else {
    reason = fmt::format(
        "other leases hold the cores or the memory, and {} cores are free; wait "
        "longer, or ask for less",
        ledger_.free_cores());
  }
  return {ErrorCode::NoCapacity,
          fmt::format("cannot lease {}: {}", describe(request.demand), reason)};
}

}  // namespace rfaas::cluster
