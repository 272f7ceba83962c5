#include "server/resource_manager/cancellations.hpp"

#include "base/text.hpp"
#include "common/control/ids.hpp"
#include "common/program/log.hpp"
#include "common/settings/spelling.hpp"
#include "server/resource_manager/views.hpp"

namespace rfaas::cluster {
namespace {

constexpr std::size_t remembered = 256;

/// A shorter word could match an id by chance.
constexpr std::size_t shortest_id = 6;

wire::LeaseRow find_lease(const Ledger& ledger, const std::string& word,
                          const control::Peer& peer) {
  const auto has_id = [&](const wire::LeaseRow& row) {
    return word.size() >= shortest_id && row.lease.starts_with(word);
  };
  std::vector<wire::LeaseRow> rows = lease_rows(ledger, {});
  // A lease cannot shield another by taking its id for a name.
  const bool is_id = std::ranges::any_of(rows, has_id);
  std::erase_if(rows, [&](const wire::LeaseRow& row) {
    const bool matches = is_id ? has_id(row) : !word.empty() && row.label.name == word;
    return !matches || (!peer.is_owner() && row.tenant != peer.tenant());
  });
  if (rows.size() == 1) return rows.front();
  if (rows.empty() && is_id) {
    throw Error(ErrorCode::AccessDenied,
                fmt::format("the lease {} is not {}'s, and a tenant can cancel only its own",
                            settings::shown(word), peer.tenant()));
  }
  throw Error(
      ErrorCode::InvalidArgument,
      rows.empty()
          ? fmt::format("no running lease{} has the id or name {} (see rfaas status)",
                        peer.is_owner() ? "" : " of " + peer.tenant(), settings::shown(word))
          : fmt::format("{} leases are called {}: give the id that rfaas status shows", rows.size(),
                        settings::shown(word)));
}

}  // namespace

wire::LeaseRow Cancellations::cancel(const wire::CancelLease& request, const control::Peer& peer) {
  wire::LeaseRow row = find_lease(ledger_, request.lease, peer);
  wire::EndLease order{
      .tenant = row.tenant,
      .by = fmt::format("{}@{}, with the key of {}",
                        base::printable(request.user.substr(0, wire::max_label_size)),
                        base::printable(request.host.substr(0, wire::max_label_size)),
                        peer.tenant())};
  static_cast<void>(control::from_hex(row.lease, order.lease));
  log::info("the lease {} of {} is cancelled by {}", row.lease, row.tenant, order.by);
  for (const auto& [name, node] : ledger_.nodes()) {
    const auto is_part = [&](const auto& share) { return share.second.lease == order.lease; };
    if (std::ranges::any_of(node.shares, is_part)) registry_.link_to(name)->notify(order);
  }
  if (latest_.size() == remembered) latest_.pop_front();
  latest_.push_back(std::move(order));
  return row;
}

void Cancellations::check(const wire::Id& lease, const std::string& tenant) const {
  for (const wire::EndLease& order : latest_) {
    if (order.lease != lease || order.tenant != tenant) continue;
    throw Error(ErrorCode::LeaseEnded, "the lease was cancelled by " + order.by);
  }
}

}  // namespace rfaas::cluster
