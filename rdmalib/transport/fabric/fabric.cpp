// How a connection begins: the token on a TCP socket, then the provider, then the addresses.

#include "rdmalib/transport/fabric/fabric.hpp"

#include <fmt/core.h>
#include <strings.h>

#include "base/text.hpp"
#include "rdmalib/transport/backend.hpp"
#include "rdmalib/transport/fabric/fabric_connection.hpp"
#include "rdmalib/transport/fabric/slingshot.hpp"
#include "rdmalib/transport/tcp/tcp.hpp"

namespace rdmalib::fabric {
namespace {

/// For a caller that has shown the token, and then neither answers nor hangs up.
constexpr auto handshake_timeout = std::chrono::seconds(30);

std::uint32_t vni_of(const FabricDomain& domain) {
  return slingshot_key(describe(domain.info()).domain).value_or(SlingshotKey{}).vni;
}

/// Tells the peer why, if this end cannot have an endpoint.
template <class FindDomain>
PortAttachment find_attachment(SideChannel& side, const TransportOptions& options,
                               FindDomain find_domain) {
  try {
    return PortAttachment::find(find_domain(), options);
  } catch (const std::exception& error) {
    side.refuse(error.what());
    throw;
  }
}

class FabricListener final : public SocketListener {
 public:
  FabricListener(std::pair<base::Descriptor, Endpoint> socket, std::shared_ptr<FabricDomain> domain,
                 TransportOptions options)
      : SocketListener(std::move(socket.first), std::move(socket.second)),
        domain_(std::move(domain)),
        options_(std::move(options)) {}

 private:
  std::unique_ptr<Connection> admit(base::Descriptor socket,
                                    std::vector<base::Descriptor> /*passed*/) override {
    SideChannel side(socket.get());
    if (!welcome(socket.get(), {})) return nullptr;
    side.introduce(
        {domain_->info().addr_format, describe(domain_->info()).provider, vni_of(*domain_)});
    const PortAttachment place = find_attachment(side, options_, [&] { return domain_; });
    auto connection = std::make_unique<FabricConnection>(std::move(socket), std::move(side), place);
    connection->handshake(FabricConnection::Role::Accepted, base::after(handshake_timeout));
    return connection;
  }

  std::shared_ptr<FabricDomain> domain_;
  TransportOptions options_;
};

/// As libfabric matches them: "tcp" and "ofi_rxm" each name "tcp;ofi_rxm".
bool names(const std::string& wanted, const std::string& provider) {
  return ::strcasestr((";" + provider + ";").c_str(), (";" + wanted + ";").c_str()) != nullptr;
}

std::shared_ptr<FabricDomain> domain_for(const Introduction& peer, const Choice& choice,
                                         const std::string& address) {
  if (!choice.provider.empty() && !names(choice.provider, peer.provider)) {
    throw TransportError(
        TransportError::Cause::Unavailable,
        base::printable(fmt::format("the listener uses the provider '{}', not '{}'", peer.provider,
                                    choice.provider)));
  }
  auto domain =
      FabricDomain::of({peer.provider, choice.domain, choice.card}, address, peer.address_format);
  check_same_vni(vni_of(*domain), peer.vni);
  return domain;
}

std::string local_ip(int socket) {
  SocketAddress address;
  if (::getsockname(socket, address.get(), &address.size) != 0) base::throw_errno("name a socket");
  return ip_text(*address.get());
}

std::unique_ptr<Listener> listen_on_fabric(const std::string& address,
                                           const TransportOptions& options) {
  auto socket = tcp::open_listener(TransportKind::Fabric, address);
  return std::make_unique<FabricListener>(
      std::move(socket), FabricDomain::of(Choice::of(options.settings, options.card), address),
      options);
}

std::unique_ptr<Connection> connect_on_fabric(const Endpoint& endpoint, const Token& token,
                                              base::Deadline deadline,
                                              const TransportOptions& options) {
  const Choice choice = Choice::of(options.settings, options.card);
  base::Descriptor socket = tcp::dial_listener(endpoint, token, deadline, options.source_address);
  try {
    SideChannel side(socket.get());
    side.await(deadline, [&] { return side.peer().introduction.has_value(); });
    const base::Clock::time_point start = base::Clock::now();
    const PortAttachment place = find_attachment(side, options, [&] {
      return domain_for(*side.peer().introduction, choice, local_ip(socket.get()));
    });
    // The deadline is for the peer, and the first use of libfabric in a process is slow.
    if (deadline != base::never) deadline += base::Clock::now() - start;
    auto connection = std::make_unique<FabricConnection>(std::move(socket), std::move(side), place);
    connection->handshake(FabricConnection::Role::Dialled, deadline);
    return connection;
  } catch (const TransportError& error) {
    throw TransportError(
        error.cause(),
        fmt::format("cannot connect to {} on the fabric: {}",
                    base::format_address(endpoint.address, endpoint.port), error.what()));
  }
}

/// Loading libfabric takes as long as hundreds of leases. It is done ahead where it will be needed.
Prepared load_ahead(const Settings& settings) {
  if (const Choice choice = Choice::of(settings);
      choice.is_named() ||
      std::ranges::count(local_cards(settings), TransportKind::Fabric, &Card::transport) > 0) {
    devices({.provider = choice.provider});
  }
  return nullptr;
}

}  // namespace

Driver driver() { return {listen_on_fabric, connect_on_fabric, load_ahead}; }

}  // namespace rdmalib::fabric
