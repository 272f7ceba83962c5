#include "rdmalib/transport/socket/handshake.hpp"

#include <fmt/core.h>
#include <poll.h>

#include <cerrno>
#include <system_error>
#include <thread>

#include "base/text.hpp"

namespace rdmalib {
namespace {

using namespace std::chrono_literals;
using Cause = TransportError::Cause;

/// How long to wait for something that the kernel gives no event for.
constexpr auto retry_pause = 5ms;

[[noreturn]] void throw_not_connected(Cause cause, const std::string& name,
                                      std::string_view reason) {
  throw TransportError(cause, fmt::format("cannot connect to {}: {}", name, reason));
}

/// Returns 0 or an errno value.
int connect_by(int socket, const SocketAddress& address, base::Deadline deadline) {
  while (::connect(socket, address.get(), address.size) != 0) {
    if (errno == EINPROGRESS) {
      if (!base::wait_for(socket, POLLOUT, deadline)) return ETIMEDOUT;
      int code = 0;
      socklen_t size = sizeof code;
      return ::getsockopt(socket, SOL_SOCKET, SO_ERROR, &code, &size) == 0 ? code : errno;
    }
    if (errno != EAGAIN) return errno;
    if (base::Clock::now() >= deadline) return ETIMEDOUT;
    std::this_thread::sleep_for(retry_pause);  // A Unix listener's queue is full.
  }
  return 0;
}

void expect_welcome(HelloAnswer verdict, const std::string& name) {
  if (verdict == HelloAnswer::Welcome) return;
  if (verdict == HelloAnswer::WrongToken) {
    throw_not_connected(Cause::Refused, name, "it turned down the token");
  }
  throw_not_connected(Cause::Protocol, name,
                      fmt::format("it does not speak version {} of the protocol (run the same "
                                  "release of rFaaS at both ends)",
                                  socket_protocol_version));
}

bool answer(int socket, HelloAnswer verdict, std::span<const int> descriptors) {
  return base::send_with_descriptors(socket, std::as_bytes(std::span(&verdict, 1)), descriptors) ==
         1;
}

}  // namespace

base::Descriptor open_socket(const SocketAddress& address, int type) {
  return base::own(::socket(address.storage.ss_family, type | SOCK_NONBLOCK | SOCK_CLOEXEC, 0),
                   "create a socket");
}

base::Descriptor listen_at(SocketAddress& address, int type) {
  base::Descriptor socket = open_socket(address, type);
  if (::bind(socket.get(), address.get(), address.size) != 0) base::throw_errno("bind a socket");
  if (::listen(socket.get(), SOMAXCONN) != 0) base::throw_errno("listen");
  if (::getsockname(socket.get(), address.get(), &address.size) != 0)
    base::throw_errno("name a socket");
  return socket;
}

std::vector<base::Descriptor> dial(int socket, const SocketAddress& address,
                                   const std::string& name, const Token& token,
                                   std::span<const int> descriptors, base::Deadline deadline) {
  if (const int code = connect_by(socket, address, deadline); code != 0) {
    throw_not_connected(Cause::Unreachable, name, base::errno_text(code));
  }
  if (base::send_with_descriptors(socket, make_hello(token), descriptors) != sizeof(Hello)) {
    if (errno == ETOOMANYREFS)
      base::throw_errno("pass descriptors (raise the limit with ulimit -n)");
    throw_not_connected(Cause::Unreachable, name, base::errno_text(errno));
  }
  while (base::wait_for(socket, POLLIN, deadline)) {
    HelloAnswer verdict{};
    std::vector<base::Descriptor> received;
    const auto size = base::receive_with_descriptors(
        socket, std::as_writable_bytes(std::span(&verdict, 1)), received);
    if (size < 0 && errno == EAGAIN) continue;
    if (size < 0 && errno == EMFILE) base::throw_errno("receive descriptors");
    if (size <= 0) throw_not_connected(Cause::Unreachable, name, "it hung up without an answer");
    expect_welcome(verdict, name);
    return received;
  }
  throw_not_connected(Cause::Unreachable, name, "it did not answer in time");
}

bool welcome(int socket, std::span<const int> descriptors) {
  return !base::wait_for(socket, POLLRDHUP, base::Deadline{}) &&
         answer(socket, HelloAnswer::Welcome, descriptors);
}

std::unique_ptr<Connection> SocketListener::accept(const Token& token, base::Deadline deadline) {
  try {
    while (true) {
      if (auto connection = accept_next(token, deadline)) return connection;
      if (base::Clock::now() >= deadline) return nullptr;
    }
  } catch (const std::system_error& error) {
    throw TransportError(Cause::Unavailable,
                         fmt::format("cannot accept a connection: {}", error.what()));
  }
}

/// Waits once, and then deals with whatever is ready.
std::unique_ptr<Connection> SocketListener::accept_next(const Token& token,
                                                        base::Deadline deadline) {
  std::erase_if(callers_, [](const PendingPeer& caller) { return !caller.socket; });
  const bool paused = base::Clock::now() < paused_until_;
  std::vector<pollfd> watched;
  watched.reserve(callers_.size() + 1);
  for (const PendingPeer& caller : callers_) watched.push_back({caller.socket.get(), POLLIN, 0});
  watched.push_back({paused ? -1 : socket_.get(), POLLIN, 0});
  const int timeout =
      base::milliseconds_until(paused ? std::min(deadline, paused_until_) : deadline);
  if (::poll(watched.data(), watched.size(), timeout) < 0 && errno != EINTR) {
    base::throw_errno("wait for callers");
  }
  for (std::size_t i = 0; i < callers_.size(); ++i) {
    if (watched[i].revents == 0) continue;
    if (auto connection = read_hello(callers_[i], token)) return connection;
  }
  return watched.back().revents != 0 && take_call() ? read_hello(callers_.back(), token) : nullptr;
}

/// Leaves the caller without its socket, unless there is more to hear.
std::unique_ptr<Connection> SocketListener::read_hello(PendingPeer& caller, const Token& token) {
  const auto size = base::receive_with_descriptors(
      caller.socket.get(), base::MutableBytes(caller.hello).subspan(caller.heard),
      caller.descriptors);
  if (size < 0 && errno == EAGAIN) return nullptr;
  if (size > 0) caller.heard += static_cast<std::size_t>(size);
  const bool whole = caller.heard == sizeof(Hello);
  if (size > 0 && !whole && caller.descriptors.empty()) return nullptr;

  base::Descriptor socket = std::move(caller.socket);
  std::vector<base::Descriptor> descriptors = std::move(caller.descriptors);
  const HelloAnswer verdict = whole ? judge(caller.hello, token) : HelloAnswer::Stranger;
  if (verdict == HelloAnswer::Stranger) return nullptr;
  if (verdict != HelloAnswer::Welcome) {
    answer(socket.get(), verdict, {});
    return nullptr;
  }
  try {
    return admit(std::move(socket), std::move(descriptors));
  } catch (const TransportError&) {
    return nullptr;  // It had the token but broke the protocol, which is no fault of the listener.
  }
}

bool SocketListener::take_call() {
  std::erase_if(callers_, [](const PendingPeer& caller) { return !caller.socket; });
  base::Descriptor socket(::accept4(socket_.get(), nullptr, nullptr, SOCK_NONBLOCK | SOCK_CLOEXEC));
  if (socket) {
    if (callers_.size() == max_strangers) callers_.pop_front();
    callers_.push_back({std::move(socket)});
    return true;
  }
  if (errno == EMFILE || errno == ENFILE || errno == ENOBUFS || errno == ENOMEM) {
    // A connection needs several descriptors, so dropping one stranger would not be enough.
    if (callers_.empty()) paused_until_ = base::after(retry_pause);
    callers_.clear();
  }
  return false;
}

}  // namespace rdmalib
