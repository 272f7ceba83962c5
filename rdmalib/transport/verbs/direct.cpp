// How a connection begins without rdma_cm. The caller shows the token on a TCP socket and sends its
// introduction. The listener's queue pair is ready before it answers with its own, so the caller's
// hello, which proves the path, finds it so.

#include <fmt/core.h>
#include <poll.h>

#include <cerrno>

#include "base/text.hpp"
#include "rdmalib/transport/tcp/tcp.hpp"
#include "rdmalib/transport/verbs/direct_link.hpp"
#include "rdmalib/transport/verbs/verbs.hpp"
#include "rdmalib/transport/verbs/verbs_connection.hpp"

namespace rdmalib::verbs {
namespace {

/// For a caller that has shown the token, and then neither goes on nor hangs up.
constexpr auto handshake_timeout = std::chrono::seconds(30);

void send_introduction(const DirectLink& link, const Offer& offer) {
  const IntroductionBytes bytes = encode_introduction({{.offer = offer}, link.address()});
  // A new socket has room for it.
  if (::send(link.descriptor(), bytes.data(), bytes.size(), MSG_NOSIGNAL) != std::ssize(bytes)) {
    throw_error(Cause::Unreachable, "send a queue pair's address", errno);
  }
}

Introduction receive_introduction(int socket, base::Deadline deadline) {
  IntroductionBytes bytes{};
  for (std::size_t heard = 0; heard < bytes.size();) {
    if (!base::wait_for(socket, POLLIN, deadline)) {
      throw TransportError(Cause::Unreachable, "it did not answer in time");
    }
    const auto size = ::recv(socket, &bytes[heard], bytes.size() - heard, 0);
    if (size < 0 && (errno == EAGAIN || errno == EINTR)) continue;
    if (size <= 0) throw TransportError(Cause::Unreachable, "it hung up");
    heard += static_cast<std::size_t>(size);
  }
  if (const auto introduction = decode_introduction(bytes)) return *introduction;
  throw TransportError(
      Cause::Protocol,
      "it sent no queue pair's address (run the same release of rFaaS at both ends)");
}

class DirectListener final : public SocketListener {
 public:
  DirectListener(std::pair<base::Descriptor, Endpoint> socket, const LocalPort& port)
      : SocketListener(std::move(socket.first), std::move(socket.second)), port_(port) {}

 private:
  std::unique_ptr<Connection> admit(base::Descriptor socket,
                                    std::vector<base::Descriptor> /*passed*/) override {
    if (!welcome(socket.get(), {})) return nullptr;
    const base::Deadline deadline = base::after(handshake_timeout);
    auto owned = std::make_unique<DirectLink>(port_, std::move(socket));
    DirectLink& link = *owned;
    auto connection = std::make_unique<VerbsConnection>(std::move(owned));
    const Introduction peer = receive_introduction(link.descriptor(), deadline);
    connection->agree(peer.handshake.offer);
    link.connect_to(connection->offer(), peer);
    send_introduction(link, connection->offer());
    while (!connection->heard_hello()) {
      if (!base::wait_for(connection->wake_descriptor(), POLLIN, deadline)) return nullptr;
    }
    return connection;
  }

  LocalPort port_;
};

}  // namespace

std::unique_ptr<Listener> listen_directly(const std::string& address, const Card& card,
                                          const Settings& settings) {
  const LocalPort port(card, settings);
  return std::make_unique<DirectListener>(tcp::open_listener(TransportKind::Verbs, address), port);
}

std::unique_ptr<Connection> connect_directly(const Endpoint& endpoint, const Token& token,
                                             base::Deadline deadline, const Card& card,
                                             const TransportOptions& options) {
  const LocalPort port(card, options.settings);
  auto owned = std::make_unique<DirectLink>(
      port, tcp::dial_listener(endpoint, token, deadline, options.source_address));
  DirectLink& link = *owned;
  try {
    auto connection = std::make_unique<VerbsConnection>(std::move(owned));
    send_introduction(link, connection->offer());
    const Introduction peer = receive_introduction(link.descriptor(), deadline);
    connection->agree(peer.handshake.offer);
    link.connect_to(connection->offer(), peer);
    connection->say_hello();
    connection->await_delivery(deadline);
    return connection;
  } catch (const TransportError& error) {
    throw TransportError(
        error.cause() == Cause::Disconnected ? Cause::Unreachable : error.cause(),
        fmt::format("cannot connect on verbs from {} to {}: {}", card.name(),
                    base::format_address(endpoint.address, endpoint.port), error.what()));
  }
}

}  // namespace rdmalib::verbs
