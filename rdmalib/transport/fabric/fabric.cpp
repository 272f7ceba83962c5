// How a connection begins: the token on a TCP socket, then the provider, then the addresses.

#include "rdmalib/transport/fabric/fabric.hpp"

#include <fmt/core.h>
#include <strings.h>

#include "rdmalib/os/text.hpp"
#include "rdmalib/transport/fabric/fabric_connection.hpp"
#include "rdmalib/transport/tcp/tcp.hpp"

namespace rdmalib::fabric {
namespace {

/// For a caller that has shown the token, and then neither answers nor hangs up.
constexpr auto meeting_time = std::chrono::seconds(30);

/// Tells the peer why, if this end cannot have an endpoint.
template <class FindDomain>
Port open_port(SideChannel& side, FindDomain find_domain) {
  try {
    return Port(find_domain());
  } catch (const std::exception& error) {
    side.refuse(error.what());
    throw;
  }
}

class FabricListener final : public SocketListener {
 public:
  FabricListener(Descriptor socket, Endpoint endpoint, std::shared_ptr<FabricDomain> domain)
      : SocketListener(std::move(socket), std::move(endpoint)), domain_(std::move(domain)) {}

 private:
  std::unique_ptr<Connection> admit(Descriptor socket,
                                    std::vector<Descriptor> /*passed*/) override {
    SideChannel side(socket.get());
    if (!welcome(socket.get(), {})) return nullptr;
    side.introduce({domain_->info().addr_format, describe(domain_->info()).provider});
    Port port = open_port(side, [&] { return domain_; });
    auto connection =
        std::make_unique<FabricConnection>(std::move(socket), std::move(side), std::move(port));
    connection->meet(FabricConnection::Role::Accepted, after(meeting_time));
    return connection;
  }

  std::shared_ptr<FabricDomain> domain_;
};

/// As libfabric matches them: "tcp" and "ofi_rxm" each name "tcp;ofi_rxm".
bool names(const std::string& wanted, const std::string& provider) {
  return ::strcasestr((";" + provider + ";").c_str(), (";" + wanted + ";").c_str()) != nullptr;
}

std::shared_ptr<FabricDomain> domain_for(const Introduction& peer, const FabricChoice& choice,
                                         const std::string& address) {
  if (!choice.provider.empty() && !names(choice.provider, peer.provider)) {
    throw TransportError(TransportError::Cause::Unavailable,
                         printable(fmt::format("the listener uses the provider '{}', not '{}'",
                                               peer.provider, choice.provider)));
  }
  return FabricDomain::of(
      choose_provider({peer.provider, choice.domain}, address, peer.address_format));
}

std::string local_ip(int socket) {
  SocketAddress address;
  if (::getsockname(socket, address.get(), &address.size) != 0) throw_errno("name a socket");
  return ip_text(*address.get());
}

}  // namespace

std::unique_ptr<Listener> listen(const std::string& address, const FabricChoice& choice) {
  SocketAddress bound = tcp::ip_address(address, 0);
  Descriptor socket = listen_at(bound, SOCK_STREAM);
  return std::make_unique<FabricListener>(
      std::move(socket), Endpoint{TransportKind::Fabric, address, tcp::port_of(bound)},
      FabricDomain::of(choose_provider(choice, address)));
}

std::unique_ptr<Connection> connect(const Endpoint& endpoint, const Token& token, Deadline deadline,
                                    const std::string& source_address, const FabricChoice& choice) {
  Descriptor socket = tcp::dial_listener(endpoint, token, deadline, source_address);
  try {
    SideChannel side(socket.get());
    side.await(deadline, [&] { return side.peer().introduction.has_value(); });
    const Clock::time_point start = Clock::now();
    Port port = open_port(side, [&] {
      return domain_for(*side.peer().introduction, choice, local_ip(socket.get()));
    });
    // The deadline is for the peer, and the first use of libfabric in a process is slow.
    if (deadline != never) deadline += Clock::now() - start;
    auto connection =
        std::make_unique<FabricConnection>(std::move(socket), std::move(side), std::move(port));
    connection->meet(FabricConnection::Role::Dialled, deadline);
    return connection;
  } catch (const TransportError& error) {
    throw TransportError(
        error.cause(), fmt::format("cannot connect to {} on the fabric: {}",
                                   format_address(endpoint.address, endpoint.port), error.what()));
  }
}

}  // namespace rdmalib::fabric
