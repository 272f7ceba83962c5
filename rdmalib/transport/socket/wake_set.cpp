#include "rdmalib/transport/socket/wake_set.hpp"

#include <sys/epoll.h>
#include <sys/eventfd.h>

#include <cerrno>

#include "base/text.hpp"
#include "rdmalib/transport/connection.hpp"

namespace rdmalib {

base::Descriptor make_bell() {
  return base::own(::eventfd(0, EFD_NONBLOCK | EFD_CLOEXEC), "create an eventfd");
}

void ring(const base::Descriptor& bell) { ::eventfd_write(bell.get(), 1); }

base::Descriptor make_wake_set(const base::Descriptor& bell, std::uint32_t events) {
  base::Descriptor set = base::own(::epoll_create1(EPOLL_CLOEXEC), "create an epoll descriptor");
  epoll_event event{events, {.u64 = 0}};
  if (::epoll_ctl(set.get(), EPOLL_CTL_ADD, bell.get(), &event) != 0) {
    base::throw_errno("watch an eventfd");
  }
  return set;
}

void SocketWatch::update(int wake_set, int socket, bool output_pending) {
  const std::uint32_t events = output_pending ? EPOLLIN | EPOLLOUT : EPOLLIN;
  if (events == events_) return;
  epoll_event event{events, {.u64 = tag}};
  if (::epoll_ctl(wake_set, events_ == 0 ? EPOLL_CTL_ADD : EPOLL_CTL_MOD, socket, &event) != 0) {
    throw TransportError(TransportError::Cause::Unavailable,
                         "cannot watch a connection's socket: " + base::errno_text(errno));
  }
  events_ = events;
}

}  // namespace rdmalib
