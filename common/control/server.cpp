#include "common/control/server.hpp"

#include <fmt/core.h>
#include <sys/resource.h>

#include <cerrno>

#include "base/text.hpp"
#include "common/control/sockets.hpp"
#include "common/control/stream_peer.hpp"

namespace rfaas::control {
namespace {

using namespace std::chrono_literals;

/// A newcomer has this long to prove its key before another may take its place.
constexpr auto stranger_head_start = 500ms;
constexpr auto accept_pause = 50ms;
constexpr int accepts_per_turn = 16;

base::Descriptor listen_at(const Address& address) {
  std::string failure;
  try {
    for (const SocketAddress& candidate : resolve(address)) {
      base::Descriptor socket = tcp_socket(candidate);
      const int on = 1;
      if (socket && ::setsockopt(socket.get(), SOL_SOCKET, SO_REUSEADDR, &on, sizeof on) == 0 &&
          ::bind(socket.get(), candidate.get(), candidate.size) == 0 &&
          ::listen(socket.get(), SOMAXCONN) == 0) {
        return socket;
      }
      const int code = errno;
      failure = base::errno_text(code);
      if (code == EADDRNOTAVAIL) failure += " (it is not an address of this machine)";
      if (code == EADDRINUSE) {
        failure += " (stop what listens there, or choose another port)";
        break;
      }
    }
  } catch (const Error& error) {
    failure = error.what();
  }
  throw Error(
      ErrorCode::SystemError,
      fmt::format("cannot listen on {}: {}",
                  base::printable(base::format_address(address.host, address.port)), failure));
}

}  // namespace

Server::Server(EventLoop& loop, const Address& address, ServerHandlers handlers,
               ServerLimits limits)
    : loop_(loop),
      handlers_(std::move(handlers)),
      limits_(limits),
      socket_(listen_at(address)),
      address_(local_end(socket_.get())),
      watch_(loop, socket_.get()),
      pause_(loop) {
  prepare_tls();
  watch_.when_readable([this] { accept_some(); });
}

void Server::accept_some() {
  for (int accepted = 0; accepted < accepts_per_turn; ++accepted) {
    if (strangers_.size() < limits_.max_strangers) {
      base::Descriptor socket(
          ::accept4(socket_.get(), nullptr, nullptr, SOCK_NONBLOCK | SOCK_CLOEXEC));
      if (socket) {
        admit(std::move(socket));
        continue;
      }
      if (errno == EAGAIN || errno == ECONNABORTED || errno == EINTR) break;
      report({ErrorCode::SystemError, "cannot accept a connection: " + base::errno_text(errno)});
    }
    // There is no room. Only on the first round is it certain that somebody is waiting for it.
    if (accepted > 0) break;
    if (drop_oldest_stranger()) continue;
    pause_.at(base::after(accept_pause),
              [this] { watch_.when_readable([this] { accept_some(); }); });
    return;
  }
  watch_.when_readable([this] { accept_some(); });
}

void Server::admit(base::Descriptor socket) {
  const Address from = remote_end(socket.get());
  auto link = std::make_unique<StreamPeer>(loop_, StreamPeer::Role::Answerer,
                                           base::format_address(from.host, from.port),
                                           limits_.handshake_timeout, PeerHandlers{});
  try {
    link->attach(tls_server(std::move(socket), handlers_.secret_of));
  } catch (const std::exception& error) {
    report({ErrorCode::SystemError, error.what()});
    return;
  }
  const auto place = strangers_.insert(strangers_.end(), {nullptr, base::Clock::now()});
  link->set_handlers({nullptr, [this, place](const Error& error) {
                        strangers_.erase(place);
                        report(error);
                      }});
  link->when_open([this, place] {
    std::unique_ptr<Peer> peer = std::move(place->peer);
    strangers_.erase(place);
    peer->set_handlers({});
    handlers_.on_peer(std::move(peer));
  });
  place->peer = std::move(link);
}

bool Server::drop_oldest_stranger() {
  if (strangers_.empty()) return false;
  if (base::Clock::now() - strangers_.front().arrived < stranger_head_start) return false;
  strangers_.pop_front();
  return true;
}

void Server::report(const Error& error) {
  if (!handlers_.on_refused || base::Clock::now() < next_report_) return;
  next_report_ = base::after(1s);
  handlers_.on_refused(error);
}

void raise_descriptor_limit() {
  rlimit limit{};
  if (::getrlimit(RLIMIT_NOFILE, &limit) != 0) return;
  limit.rlim_cur = limit.rlim_max;
  ::setrlimit(RLIMIT_NOFILE, &limit);
}

}  // namespace rfaas::control
