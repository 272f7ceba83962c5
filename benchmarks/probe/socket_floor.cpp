#include <netdb.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>

#include <array>
#include <cerrno>
#include <memory>

#include "base/os/descriptor.hpp"
#include "benchmarks/probe/probes.hpp"

namespace rfaas::bench {
namespace {

/// A socket on which `attach`, which is bind or connect, has been called.
base::Descriptor socket_at(const settings::Address& address, decltype(&::connect) attach) {
  addrinfo hints{};
  hints.ai_socktype = SOCK_STREAM;
  addrinfo* found = nullptr;
  const std::string port = std::to_string(address.port);
  if (const int code = ::getaddrinfo(address.host.c_str(), port.c_str(), &hints, &found)) {
    throw std::runtime_error("cannot resolve " + address.host + ": " + ::gai_strerror(code));
  }
  const std::unique_ptr<addrinfo, void (*)(addrinfo*)> owner(found, ::freeaddrinfo);
  auto socket = base::own(::socket(found->ai_family, SOCK_STREAM, 0), "create a socket");
  const int on = 1;  // Accepted sockets inherit it.
  if (::setsockopt(socket.get(), IPPROTO_TCP, TCP_NODELAY, &on, sizeof on) != 0 ||
      attach(socket.get(), found->ai_addr, found->ai_addrlen) != 0) {
    base::throw_errno("use " + settings::to_string(address));
  }
  return socket;
}

/// Spins until all has been moved by `move`, which is send or recv. False if the peer has closed.
template <class Move>
bool move_all(Move move, const base::Descriptor& socket, base::MutableBytes bytes) {
  for (PollTimeout timeout; !bytes.empty();) {
    const ssize_t moved = move(socket.get(), bytes.data(), bytes.size(), MSG_DONTWAIT);
    if (moved > 0) {
      bytes = bytes.subspan(static_cast<std::size_t>(moved));
    } else if (moved < 0 && errno == EAGAIN) {
      timeout.wait();
    } else {
      return false;
    }
  }
  return true;
}

}  // namespace

void serve_socket_floor(const PingPong& flags) {
  const base::Descriptor listener = socket_at(*flags.serve, ::bind);
  sockaddr_in6 bound{};  // The port lies where it does in a sockaddr_in.
  socklen_t length = sizeof bound;
  if (::listen(listener.get(), 1) != 0 ||
      ::getsockname(listener.get(), reinterpret_cast<sockaddr*>(&bound), &length) != 0) {
    base::throw_errno("listen");
  }
  flags.announce(ntohs(bound.sin6_port));
  while (true) {
    const auto client = base::own(::accept(listener.get(), nullptr, nullptr), "accept a client");
    std::array<std::byte, sizeof(std::uint64_t)> size{};
    if (!move_all(::recv, client, size)) continue;
    std::vector<std::byte> message(
        std::clamp<std::size_t>(base::load<std::uint64_t>(size.data()), 1, largest_ping));
    while (move_all(::recv, client, message) && move_all(::send, client, message)) {
    }
  }
}

Times time_socket_floor(const PingPong& flags) {
  const base::Descriptor server = socket_at(flags.server_address(), ::connect);
  std::array<std::byte, sizeof(std::uint64_t)> size{};
  base::store<std::uint64_t>(size.data(), flags.size);
  if (!move_all(::send, server, size)) base::throw_errno("greet the server");

  std::vector<std::byte> request(flags.size);
  std::vector<std::byte> answer(flags.size);
  return flags.time(request, [&] {
    if (!move_all(::send, server, request) || !move_all(::recv, server, answer)) {
      throw std::runtime_error("the server has closed the connection");
    }
    return base::Bytes(answer);
  });
}

}  // namespace rfaas::bench
