#include <fmt/core.h>

#include <algorithm>
#include <cerrno>

#include "base/text.hpp"
#include "rdmalib/transport/tcp/tcp.hpp"
#include "rdmalib/transport/verbs/cm_link.hpp"
#include "rdmalib/transport/verbs/verbs.hpp"
#include "rdmalib/transport/verbs/verbs_connection.hpp"

namespace rdmalib::verbs {
namespace {

/// One attempt to reach a listener.
class CmDialler {
 public:
  CmDialler(const Endpoint& endpoint, base::Deadline deadline)
      : endpoint_(endpoint), deadline_(deadline) {}

  /// Lets rdma_cm choose the device, the port and the path.
  void resolve(const CmLink& link, const std::string& source_address,
               const Settings& settings) const;
  void introduce(const CmLink& link, VerbsConnection& connection, const Token& token) const;

 private:
  [[nodiscard]] int resolution_timeout() const;
  CmEvent expect(const CmLink& link, rdma_cm_event_type wanted) const;
  void check_version(const Handshake& peer) const;
  [[noreturn]] void give_up(Cause cause, std::string_view reason) const;
  [[noreturn]] void give_up_on_errno(int code) const;

  const Endpoint& endpoint_;
  base::Deadline deadline_;
};

void CmDialler::resolve(const CmLink& link, const std::string& source_address,
                        const Settings& settings) const {
  SocketAddress peer = tcp::ip_address(endpoint_.address, endpoint_.port);
  std::optional<SocketAddress> source;
  if (!source_address.empty()) source = tcp::ip_address(source_address, 0);
  if (rdma_resolve_addr(link.id(), source ? source->get() : nullptr, peer.get(),
                        resolution_timeout()) != 0) {
    give_up_on_errno(errno);
  }
  expect(link, RDMA_CM_EVENT_ADDR_RESOLVED);
  // It becomes part of the route, and the listener's end takes it from there. On InfiniBand it
  // would ask the subnet manager for a class of service, which few have set up.
  if (std::uint8_t type = traffic_class(settings, query_port(link.context(), link.port()));
      type != 0 &&
      rdma_set_option(link.id(), RDMA_OPTION_ID, RDMA_OPTION_ID_TOS, &type, sizeof type) != 0) {
    throw_error(Cause::Unavailable, "set the traffic class", errno);
  }
  if (rdma_resolve_route(link.id(), resolution_timeout()) != 0) give_up_on_errno(errno);
  expect(link, RDMA_CM_EVENT_ROUTE_RESOLVED);
}

void CmDialler::introduce(const CmLink& link, VerbsConnection& connection,
                          const Token& token) const {
  const HandshakeBytes request = encode({.offer = connection.offer(), .token = token});
  rdma_conn_param proposed = parameters(connection.offer(), request);
  if (rdma_connect(link.id(), &proposed) != 0) give_up_on_errno(errno);
  const CmEvent reply = expect(link, RDMA_CM_EVENT_ESTABLISHED);
  if (!reply.handshake) give_up(Cause::Protocol, "what listens there is not rFaaS");
  check_version(*reply.handshake);
  connection.agree(reply.handshake->offer);
  connection.say_hello();
}

int CmDialler::resolution_timeout() const {
  constexpr std::chrono::seconds longest{30};
  return std::max(base::milliseconds_until(std::min(deadline_, base::after(longest))), 1);
}

CmEvent CmDialler::expect(const CmLink& link, rdma_cm_event_type wanted) const {
  const std::optional<CmEvent> event = link.next_event(deadline_);
  if (!event) give_up(Cause::Unreachable, "no answer came in time");
  if (event->type == wanted) return *event;
  if (event->type == RDMA_CM_EVENT_ADDR_ERROR) give_up_on_errno(-event->status);
  if (event->type != RDMA_CM_EVENT_REJECTED) give_up(Cause::Unreachable, describe(*event));
  if (!event->handshake) {
    give_up(Cause::Unreachable, fmt::format("nobody accepts there ({})", describe(*event)));
  }
  check_version(*event->handshake);
  give_up(Cause::Refused, "it turned down the token");
}

void CmDialler::check_version(const Handshake& peer) const {
  if (peer.version == handshake_version) return;
  give_up(Cause::Protocol, fmt::format("it speaks version {} and this end version {} (run the same "
                                       "release of rFaaS at both ends)",
                                       peer.version, handshake_version));
}

void CmDialler::give_up(Cause cause, std::string_view reason) const {
  throw TransportError(
      cause, fmt::format("cannot connect on verbs to {}: {}",
                         base::format_address(endpoint_.address, endpoint_.port), reason));
}

void CmDialler::give_up_on_errno(int code) const {
  if (code == ENODEV || code == EADDRNOTAVAIL) {
    give_up(Cause::Unavailable, "no RDMA device of this machine leads there");
  }
  give_up(Cause::Unreachable, base::errno_text(code));
}

}  // namespace

std::unique_ptr<Connection> connect_through_cm(const Endpoint& endpoint, const Token& token,
                                               base::Deadline deadline,
                                               const std::string& source_address,
                                               const Settings& settings) {
  const CmDialler dialler(endpoint, deadline);
  auto owned = std::make_unique<CmLink>();
  const CmLink& link = *owned;
  dialler.resolve(link, source_address, settings);
  auto connection = std::make_unique<VerbsConnection>(std::move(owned));
  dialler.introduce(link, *connection, token);
  return connection;
}

}  // namespace rdmalib::verbs
