#include "rdmalib/transport/verbs/link.hpp"

#include <fmt/core.h>
#include <netdb.h>
#include <netinet/in.h>
#include <poll.h>
#include <unistd.h>

#include <cerrno>

#include "rdmalib/os/descriptor.hpp"
#include "rdmalib/os/text.hpp"
#include "rdmalib/transport/verbs/verbs.hpp"

namespace rdmalib::verbs {
namespace {

Owned<rdma_event_channel> open_channel() {
  prepare_process();
  Owned<rdma_event_channel> channel(rdma_create_event_channel());
  if (!channel && errno == ENODEV) {
    throw TransportError(Cause::Unavailable,
                         "cannot use verbs: rdma-core finds no RDMA device (see ibv_devices; the "
                         "transports shm and tcp need none)");
  }
  if (!channel) throw_cannot_create("an RDMA event channel");
  make_nonblocking(channel->fd);
  return channel;
}

LinkEvent copy_of(const rdma_cm_event& event) {
  const rdma_conn_param& peer = event.param.conn;
  const Bytes data(static_cast<const std::byte*>(peer.private_data),
                   peer.private_data == nullptr ? 0 : peer.private_data_len);
  return {.type = event.event,
          .status = event.status,
          .id = event.id,
          .handshake = decode_handshake(data),
          .initiator_depth = peer.initiator_depth,
          .responder_resources = peer.responder_resources};
}

}  // namespace

std::string describe(const LinkEvent& event) {
  const char* name = rdma_event_str(event.type);
  if (event.status < 0) return fmt::format("{}, {}", name, errno_text(-event.status));
  return event.status == 0 ? name : fmt::format("{}, reason {}", name, event.status);
}

Link Link::open() {
  Link link{.channel = open_channel(), .id = nullptr};
  rdma_cm_id* id = nullptr;
  if (rdma_create_id(link.channel.get(), &id, nullptr, RDMA_PS_TCP) != 0) {
    throw_cannot_create("an RDMA connection id");
  }
  link.id.reset(id);
  return link;
}

Link Link::adopt(Owned<rdma_cm_id> request) {
  Link link{.channel = open_channel(), .id = std::move(request)};
  if (rdma_migrate_id(link.id.get(), link.channel.get()) != 0) {
    throw_error(Cause::Disconnected, "take over a connection request", errno);
  }
  return link;
}

std::optional<LinkEvent> next_event(rdma_event_channel& channel, Deadline deadline) {
  rdma_cm_event* event = nullptr;
  while (rdma_get_cm_event(&channel, &event) != 0) {
    if (errno != EAGAIN && errno != EINTR) {
      throw_error(Cause::Disconnected, "read an RDMA connection event", errno);
    }
    if (Clock::now() >= deadline || !wait_for(channel.fd, POLLIN, deadline)) return std::nullopt;
  }
  const LinkEvent copy = copy_of(*event);
  rdma_ack_cm_event(event);
  return copy;
}

SocketAddress::SocketAddress(const std::string& ip_address, std::uint16_t port) {
  addrinfo wanted{};
  wanted.ai_flags = AI_NUMERICHOST | AI_NUMERICSERV;
  wanted.ai_socktype = SOCK_STREAM;
  addrinfo* found = nullptr;
  if (::getaddrinfo(ip_address.c_str(), std::to_string(port).c_str(), &wanted, &found) != 0) {
    throw TransportError(Cause::Unavailable,
                         fmt::format("'{}' is not an IPv4 or IPv6 address", printable(ip_address)));
  }
  std::memcpy(&storage_, found->ai_addr, found->ai_addrlen);
  ::freeaddrinfo(found);
}

bool SocketAddress::is_wildcard() const {
  if (storage_.ss_family == AF_INET) {
    return reinterpret_cast<const sockaddr_in&>(storage_).sin_addr.s_addr == INADDR_ANY;
  }
  return IN6_IS_ADDR_UNSPECIFIED(&reinterpret_cast<const sockaddr_in6&>(storage_).sin6_addr);
}

void open_devices() {
  if (::access("/dev/infiniband", F_OK) != 0) return;
  prepare_process();
  if (ibv_context** devices = rdma_get_devices(nullptr)) rdma_free_devices(devices);
}

}  // namespace rdmalib::verbs
