#include "server/resource_manager/client_sessions.hpp"

#include <charconv>

#include "common/program/log.hpp"

namespace rfaas::cluster {
namespace {

constexpr std::size_t max_requests_per_connection = 1024;

/// Read for each message, so that a revoked key stops working on an open connection too.
std::uint32_t quota_of(const control::Keyring& keyring, const control::Peer& peer) {
  if (peer.is_owner()) return 0;
  const auto tenant = keyring.find_tenant(peer.identity());
  if (!tenant) throw Error(ErrorCode::AccessDenied, "the key of " + peer.tenant() + " was revoked");
  return tenant->max_cores;
}

template <class Request, class Row>
void send_page(control::Peer& peer, const control::Message& message, std::vector<Row>& rows,
               const auto& make_rows) {
  const std::string after = message.as<Request>().after;
  if (after.empty()) rows = make_rows();
  std::size_t start = 0;
  std::from_chars(after.data(), after.data() + after.size(), start);
  const auto rest = std::span(rows).subspan(std::min(start, rows.size()));
  const auto part = rest.first(std::min(rest.size(), wire::rows_per_page));
  const bool last = part.size() == rest.size();
  peer.reply(message.request,
             typename Request::Reply{{part.begin(), part.end()},
                                     last ? "" : std::to_string(start + part.size())});
  if (last) rows = std::vector<Row>();
}

bool is_loopback(std::string_view address) {
  return address.starts_with("127.") || address == "::1";
}

/// A node on this machine may have registered over loopback, which means another place to a client
/// elsewhere. That one is sent to the address at which it found this machine.
LeaseScheduler::Answer as_seen_by(const control::Peer& client, LeaseScheduler::Answer answer) {
  auto* placed = std::get_if<wire::Placed>(&answer);
  if (placed == nullptr || is_loopback(client.local_address())) return answer;
  for (wire::Grant& grant : placed->grants) {
    if (is_loopback(grant.host)) grant.host = client.local_address();
  }
  return answer;
}

template <class Reply>
void send_outcome(control::Peer& peer, std::uint64_t request,
                  const control::Outcome<Reply>& outcome) {
  if (const auto* error = std::get_if<Error>(&outcome)) {
    peer.fail(request, *error);
  } else {
    peer.reply(request, std::get<Reply>(outcome));
  }
}

}  // namespace

void ClientSessions::adopt(std::shared_ptr<control::Peer> peer) {
  Session& session = sessions_[peer.get()];
  session.peer = std::move(peer);
  session.peer->set_handlers(
      {[this, &session](const control::Message& message) { receive(session, message); },
       [this, &session](const Error& /*reason*/) { end(session); }});
}

void ClientSessions::answer(LeaseScheduler::Ticket ticket, const LeaseScheduler::Answer& answer) {
  const auto [session, request, arrived] = pending_.at(ticket);
  pending_.erase(ticket);
  session->tickets.erase(ticket);
  if (const auto* error = std::get_if<Error>(&answer)) {
    ++counts_.refused;
    log::debug("refused {}: {}", session->peer->tenant(), error->what());
  } else {
    counts_.count_grant(base::Clock::now() - arrived);
    for (const wire::Grant& grant : std::get<wire::Placed>(answer).grants) {
      log::debug("granted {} cores of {} to {}", grant.cores, grant.node, session->peer->tenant());
    }
  }
  send_outcome(*session->peer, request, as_seen_by(*session->peer, answer));
}

void ClientSessions::receive(Session& session, const control::Message& message) {
  control::Peer& peer = *session.peer;
  const std::uint32_t quota = quota_of(parts_.keyring, peer);
  if (message.is<wire::Place>()) {
    place(session, message, quota);
  } else if (message.is<wire::Join>()) {
    if (parts_.registry.admit(session.peer, message)) end(session);
  } else if (message.is<wire::ListNodes>()) {
    send_page<wire::ListNodes>(peer, message, session.nodes, [&] {
      std::vector<wire::NodeRow> rows = parts_.registry.rows();
      // An error may be another tenant's.
      for (wire::NodeRow& row : rows) {
        if (!peer.is_owner()) row.activity.last_error.clear();
      }
      return rows;
    });
  } else if (message.is<wire::ListLeases>()) {
    if (message.as<wire::ListLeases>().watching) parts_.registry.refresh();
    send_page<wire::ListLeases>(peer, message, session.leases, [&] {
      return lease_rows(parts_.ledger, peer.is_owner() ? "" : peer.tenant());
    });
  } else if (message.is<wire::CancelLease>()) {
    peer.reply(message.request,
               wire::LeaseCancelled{cancellations_.cancel(message.as<wire::CancelLease>(), peer)});
  } else if (message.is<wire::ListUsage>()) {
    list_usage(session, message);
  } else {
    message.refuse();
  }
}

void ClientSessions::place(Session& session, const control::Message& message, std::uint32_t quota) {
  const auto now = base::Clock::now();
  try {
    if (session.tickets.size() >= max_requests_per_connection) {
      throw Error(ErrorCode::NoCapacity, fmt::format("this client has {} requests waiting already",
                                                     session.tickets.size()));
    }
    const auto request = message.as<wire::Place>();
    cancellations_.check(request.lease, session.peer->tenant());
    const auto ticket = parts_.scheduler.submit(request, session.peer->tenant(), quota, now);
    session.tickets.insert(ticket);
    pending_.emplace(ticket, Pending{&session, message.request, now});
  } catch (const Error&) {
    ++counts_.refused;
    throw;
  }
  parts_.requests_changed();
}

void ClientSessions::list_usage(const Session& session, const control::Message& message) {
  auto query = message.as<wire::ListUsage>();
  if (!session.peer->is_owner()) {
    if (!query.tenant.empty() && query.tenant != session.peer->tenant()) {
      throw Error(ErrorCode::AccessDenied, "only the owner's key may see another tenant's usage");
    }
    query.tenant = session.peer->tenant();
  }
  parts_.recorder.list(std::move(query), [weak = std::weak_ptr(session.peer),
                                          request = message.request](const auto& outcome) {
    if (const auto peer = weak.lock()) send_outcome(*peer, request, outcome);
  });
}

void ClientSessions::end(Session& session) {
  const std::set<LeaseScheduler::Ticket> tickets = std::move(session.tickets);
  sessions_.erase(session.peer.get());
  for (const LeaseScheduler::Ticket ticket : tickets) {
    pending_.erase(ticket);
    parts_.scheduler.abandon(ticket);
  }
  if (!tickets.empty()) parts_.requests_changed();
}

}  // namespace rfaas::cluster
