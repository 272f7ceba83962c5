#include "common/control/sockets.hpp"

#include <netdb.h>
#include <netinet/in.h>
#include <netinet/tcp.h>

#include <array>
#include <cstring>
#include <memory>

#include "rfaas/error.hpp"

namespace rfaas::control {
namespace {

/// Returns what getaddrinfo does.
int look_up(const Address& address, int flags, std::vector<SocketAddress>& found) {
  addrinfo hints{};
  hints.ai_socktype = SOCK_STREAM;
  hints.ai_flags = flags | AI_NUMERICSERV;
  addrinfo* first = nullptr;
  const int status =
      ::getaddrinfo(address.host.c_str(), std::to_string(address.port).c_str(), &hints, &first);
  const std::unique_ptr<addrinfo, decltype(&::freeaddrinfo)> owner(first, ::freeaddrinfo);
  for (const addrinfo* entry = first; entry != nullptr; entry = entry->ai_next) {
    SocketAddress& copy = found.emplace_back();
    copy.size = entry->ai_addrlen;
    std::memcpy(&copy.storage, entry->ai_addr, entry->ai_addrlen);
  }
  return status;
}

Address end_of(int socket, decltype(&::getsockname) query) {
  SocketAddress end;
  if (query(socket, end.get(), &end.size) != 0) return {};
  if (end.storage.ss_family == AF_UNIX) return {"127.0.0.1"};
  std::array<char, NI_MAXHOST> host{};
  std::array<char, NI_MAXSERV> port{};
  if (::getnameinfo(end.get(), end.size, host.data(), host.size(), port.data(), port.size(),
                    NI_NUMERICHOST | NI_NUMERICSERV) != 0) {
    return {};
  }
  constexpr std::string_view mapped = "::ffff:";
  std::string_view text = host.data();
  if (text.starts_with(mapped) && text.find('.') != std::string_view::npos) {
    text.remove_prefix(mapped.size());
  }
  return {std::string(text), static_cast<std::uint16_t>(std::stoi(port.data()))};
}

}  // namespace

std::vector<SocketAddress> resolve_numeric(const Address& address) {
  std::vector<SocketAddress> found;
  look_up(address, AI_NUMERICHOST, found);
  return found;
}

std::vector<SocketAddress> resolve(const Address& address) {
  std::vector<SocketAddress> found;
  const int status = look_up(address, 0, found);
  if (status != 0) throw Error(ErrorCode::Unreachable, ::gai_strerror(status));
  return found;
}

base::Descriptor tcp_socket(const SocketAddress& address) {
  base::Descriptor socket(
      ::socket(address.storage.ss_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
  const int on = 1;
  if (socket) ::setsockopt(socket.get(), IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
  return socket;
}

Address local_end(int socket) { return end_of(socket, ::getsockname); }
Address remote_end(int socket) { return end_of(socket, ::getpeername); }

}  // namespace rfaas::control
