#include "rdmalib/transport/tcp/tcp.hpp"

#include <arpa/inet.h>
#include <fmt/core.h>

#include "base/text.hpp"
#include "rdmalib/transport/tcp/tcp_connection.hpp"

namespace rdmalib::tcp {
namespace {

class TcpListener final : public SocketListener {
 public:
  using SocketListener::SocketListener;

 private:
  std::unique_ptr<Connection> admit(base::Descriptor socket,
                                    std::vector<base::Descriptor> /*passed*/) override {
    const int number = socket.get();
    auto connection = std::make_unique<TcpConnection>(std::move(socket));
    return welcome(number, {}) ? std::move(connection) : nullptr;
  }
};

}  // namespace

SocketAddress ip_address(const std::string& address, std::uint16_t port) {
  SocketAddress result;
  sockaddr_in v4{AF_INET, htons(port), {}, {}};
  sockaddr_in6 v6{AF_INET6, htons(port), 0, {}, 0};
  if (::inet_pton(AF_INET, address.c_str(), &v4.sin_addr) == 1) {
    result.size = sizeof v4;
    std::memcpy(&result.storage, &v4, sizeof v4);
  } else if (::inet_pton(AF_INET6, address.c_str(), &v6.sin6_addr) == 1) {
    result.size = sizeof v6;
    std::memcpy(&result.storage, &v6, sizeof v6);
  } else {
    throw TransportError(
        TransportError::Cause::Unavailable,
        fmt::format("'{}' is not an IPv4 or IPv6 address", base::printable(address)));
  }
  return result;
}

std::uint16_t port_of(const SocketAddress& address) {
  return ntohs(address.storage.ss_family == AF_INET
                   ? reinterpret_cast<const sockaddr_in&>(address.storage).sin_port
                   : reinterpret_cast<const sockaddr_in6&>(address.storage).sin6_port);
}

std::pair<base::Descriptor, Endpoint> open_listener(TransportKind kind,
                                                    const std::string& address) {
  SocketAddress bound = ip_address(address, 0);
  base::Descriptor socket = listen_at(bound, SOCK_STREAM);
  return {std::move(socket), Endpoint{kind, address, port_of(bound), true}};
}

std::unique_ptr<Listener> listen(const std::string& address) {
  auto [socket, endpoint] = open_listener(TransportKind::Tcp, address);
  return std::make_unique<TcpListener>(std::move(socket), std::move(endpoint));
}

base::Descriptor dial_listener(const Endpoint& endpoint, const Token& token,
                               base::Deadline deadline, const std::string& source_address) {
  const SocketAddress address = ip_address(endpoint.address, endpoint.port);
  base::Descriptor socket = open_socket(address, SOCK_STREAM);
  if (!source_address.empty()) {
    const SocketAddress source = ip_address(source_address, 0);
    const std::string action = "go out from " + source_address;
    if (::bind(socket.get(), source.get(), source.size) != 0) base::throw_errno(action);
  }
  dial(socket.get(), address, base::format_address(endpoint.address, endpoint.port), token, {},
       deadline);
  return socket;
}

Driver driver() {
  return {[](const std::string& address, const TransportOptions& /*options*/) {
            return listen(address);
          },
          [](const Endpoint& endpoint, const Token& token, base::Deadline deadline,
             const TransportOptions& options) -> std::unique_ptr<Connection> {
            return std::make_unique<TcpConnection>(
                dial_listener(endpoint, token, deadline, options.source_address));
          }};
}

}  // namespace rdmalib::tcp
