#include <fmt/core.h>
#include <poll.h>

#include <algorithm>
#include <cerrno>
#include <vector>

#include "base/text.hpp"
#include "rdmalib/transport/tcp/tcp.hpp"
#include "rdmalib/transport/verbs/cm_link.hpp"
#include "rdmalib/transport/verbs/verbs.hpp"
#include "rdmalib/transport/verbs/verbs_connection.hpp"

namespace rdmalib::verbs {
namespace {

constexpr int request_backlog = 128;

/// Peers that showed the token and have yet to say hello. Each holds pinned memory, so further
/// requests wait their turn.
constexpr std::size_t max_pending = 8;
constexpr std::chrono::seconds hello_limit{10};

class CmListener final : public Listener {
 public:
  explicit CmListener(const std::string& address);

  [[nodiscard]] const Endpoint& endpoint() const override { return endpoint_; }
  std::unique_ptr<Connection> accept(const Token& token, base::Deadline deadline) override;

 private:
  struct PendingConnection {
    std::unique_ptr<VerbsConnection> connection;
    Token token;
    base::Deadline expiry;
  };

  std::unique_ptr<Connection> take_greeted(const Token& token);
  void answer(const CmEvent& request, const Token& token);
  void admit(Owned<rdma_cm_id> id, const CmEvent& request);
  void wait(base::Deadline deadline) const;
  [[nodiscard]] bool has_room() const { return pending_.size() < max_pending; }

  CmLink link_;
  Endpoint endpoint_;
  std::vector<PendingConnection> pending_;
};

CmListener::CmListener(const std::string& address)
    : endpoint_{.kind = TransportKind::Verbs, .address = address} {
  SocketAddress local = tcp::ip_address(address, 0);
  rdma_cm_id* id = link_.id();
  const int code = rdma_bind_addr(id, local.get()) == 0 ? 0 : errno;
  // Binding to loopback succeeds with no device, and then nobody can connect.
  if (code == ENODEV ||
      (code == 0 && id->verbs == nullptr && address != "0.0.0.0" && address != "::")) {
    throw TransportError(
        Cause::Unavailable,
        fmt::format("cannot listen on verbs at {}: no RDMA device has that address (rfaas devices "
                    "lists the addresses)",
                    address));
  }
  if (code != 0 || rdma_listen(id, request_backlog) != 0) {
    throw_error(Cause::Unavailable, "listen on verbs at " + address, code != 0 ? code : errno);
  }
  endpoint_.port = be16toh(rdma_get_src_port(id));
}

std::unique_ptr<Connection> CmListener::accept(const Token& token, base::Deadline deadline) {
  while (true) {
    if (auto connection = take_greeted(token)) return connection;
    const auto event = has_room() ? link_.next_event(base::Deadline{}) : std::nullopt;
    if (event && event->type == RDMA_CM_EVENT_CONNECT_REQUEST) answer(*event, token);
    if (event && event->type == RDMA_CM_EVENT_DEVICE_REMOVAL) {
      throw TransportError(Cause::Unavailable,
                           fmt::format("the RDMA device at {} was removed", endpoint_.address));
    }
    if (base::Clock::now() >= deadline) return nullptr;
    if (!event) wait(deadline);
  }
}

/// Also drops those that failed, were too slow, or came with a token that no longer holds.
std::unique_ptr<Connection> CmListener::take_greeted(const Token& token) {
  std::unique_ptr<Connection> greeted;
  for (PendingConnection& pending : pending_) {
    try {
      const bool token_matches = same_token(pending.token, token);
      if (token_matches && pending.connection->heard_hello()) {
        greeted = std::move(pending.connection);
        break;
      }
      if (!token_matches || base::Clock::now() >= pending.expiry) pending.connection.reset();
    } catch (const TransportError&) {
      pending.connection.reset();
    }
  }
  std::erase_if(pending_, [](const PendingConnection& pending) { return !pending.connection; });
  return greeted;
}

void CmListener::answer(const CmEvent& request, const Token& token) {
  Owned<rdma_cm_id> id(request.id);
  const std::optional<Handshake>& peer = request.handshake;
  if (!peer) {
    rdma_reject(id.get(), nullptr, 0);
  } else if (peer->version != handshake_version || !same_token(peer->token, token)) {
    const HandshakeBytes version_alone = encode({});
    rdma_reject(id.get(), version_alone.data(), sizeof version_alone);
  } else {
    try {
      admit(std::move(id), request);
    } catch (const TransportError& error) {
      if (error.cause() == Cause::Unavailable) throw;  // Anything else is that peer's trouble.
    }
  }
}

void CmListener::admit(Owned<rdma_cm_id> id, const CmEvent& request) {
  auto link = std::make_unique<CmLink>(std::move(id));
  rdma_cm_id* const accepted = link->id();
  auto connection = std::make_unique<VerbsConnection>(std::move(link));
  connection->agree(request.handshake->offer);
  const HandshakeBytes reply = encode({.offer = connection->offer()});
  rdma_conn_param terms = parameters(connection->offer(), reply);
  terms.initiator_depth = std::min(terms.initiator_depth, request.initiator_depth);
  terms.responder_resources = std::min(terms.responder_resources, request.responder_resources);
  if (rdma_accept(accepted, &terms) != 0) {
    throw_error(Cause::Disconnected, "accept a connection", errno);
  }
  pending_.push_back({std::move(connection), request.handshake->token, base::after(hello_limit)});
}

void CmListener::wait(base::Deadline deadline) const {
  std::vector<pollfd> watched;
  if (has_room()) watched.push_back({link_.descriptor(), POLLIN, 0});
  for (const PendingConnection& pending : pending_) {
    watched.push_back({pending.connection->wake_descriptor(), POLLIN, 0});
    deadline = std::min(deadline, pending.expiry);
  }
  if (::poll(watched.data(), watched.size(), base::milliseconds_until(deadline)) < 0 &&
      errno != EINTR) {
    throw_error(Cause::Unavailable, "wait for a connection", errno);
  }
}

}  // namespace

std::unique_ptr<Listener> listen_through_cm(const std::string& address) {
  return std::make_unique<CmListener>(address);
}

}  // namespace rdmalib::verbs
