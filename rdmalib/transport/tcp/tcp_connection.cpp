#include "rdmalib/transport/tcp/tcp_connection.hpp"

#include <fmt/core.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cerrno>

namespace rdmalib::tcp {
namespace {

std::ptrdiff_t receive_some(int socket, const Inbox::Room& room) {
  if (room.direct.empty()) {
    // The C library's recv and send are cancellation points, which costs two atomic operations.
    return ::syscall(SYS_recvfrom, socket, room.staging.data(), room.staging.size(), MSG_DONTWAIT,
                     nullptr, nullptr);
  }
  if (room.direct.size() > max_bytes_per_call) {
    return ::recv(socket, room.direct.data(), max_bytes_per_call, MSG_DONTWAIT);
  }
  std::array spans{iovec{room.direct.data(), room.direct.size()},
                   iovec{room.staging.data(), room.staging.size()}};
  msghdr message{};
  message.msg_iov = spans.data();
  message.msg_iovlen = spans.size();
  return ::recvmsg(socket, &message, MSG_DONTWAIT);
}

/// BBR spaces a burst's packets by the rate that it has seen so far, and between calls it sees
/// little. Any other algorithm is the operator's choice, and stays.
void avoid_pacing(int socket) {
  std::array<char, 16> name{};
  auto size = static_cast<socklen_t>(name.size() - 1);
  if (::getsockopt(socket, IPPROTO_TCP, TCP_CONGESTION, name.data(), &size) != 0 ||
      !std::string_view(name.data()).starts_with("bbr")) {
    return;
  }
  for (const std::string_view other : {"cubic", "reno"}) {  // Anybody may ask for the last.
    size = static_cast<socklen_t>(other.size());
    if (::setsockopt(socket, IPPROTO_TCP, TCP_CONGESTION, other.data(), size) == 0) return;
  }
}

}  // namespace

TcpConnection::TcpConnection(base::Descriptor socket)
    : SocketConnection(std::move(socket)),
      domain_(process_domain<KeyedDomain>()),
      bell_(make_bell()),
      wake_set_(make_wake_set(bell_, EPOLLIN)) {
  const int on = 1;
  if (::setsockopt(this->socket(), IPPROTO_TCP, TCP_NODELAY, &on, sizeof on) != 0) {
    base::throw_errno("set TCP_NODELAY");
  }
  avoid_pacing(this->socket());
  set_traits({.needs_polling = true,
              .batches = true,
              .has_atomics = true,
              .inline_size = max_message_size});
}

/// Runs an operation that has a ticket.
template <class Enqueue>
Ticket TcpConnection::start(Enqueue enqueue) {
  return guarded([&] {
    if (unfinished_.size() == max_unfinished) {
      throw std::length_error(fmt::format(
          "a tcp connection has at most {} unfinished operations: wait for one", max_unfinished));
    }
    enqueue();
    unfinished_.push({outbox_.bytes_added(), inbox_.replies_expected()});
    transmit();
    report_end();
    return Ticket{finished_ + unfinished_.size()};
  });
}

void TcpConnection::post(const Head& head, base::Bytes body) {
  guarded([&] {
    check_message_size(head_size + body.size());
    std::byte* message = outbox_.add_message(head_size + body.size());
    std::memcpy(message, head.data(), head_size);
    base::copy_bytes(message + head_size, body.data(), body.size());
    batching_ = true;
  });
}

void TcpConnection::flush() {
  guarded([&] {
    transmit();
    report_end();
  });
}

void TcpConnection::send(const Head& head, base::Bytes body) {
  post(head, body);
  flush();
}

Ticket TcpConnection::send(std::span<const Piece> message) {
  return start([&] {
    const std::size_t size = checked_size(message, Access::LocalRead);
    check_message_size(size);
    gather(outbox_.add_message(size), message);
  });
}

Ticket TcpConnection::write(std::span<const Piece> from, RemoteAddress to, const Head* notice) {
  return start([&] {
    const std::size_t size = checked_size(from, Access::LocalRead);
    if (notice != nullptr) outbox_.check_credit();
    if (size != 0) outbox_.add({FrameKind::Write, size, to});
    for (const Piece& piece : from) outbox_.add_borrowed({piece.data, piece.size});
    if (notice != nullptr) std::memcpy(outbox_.add_message(head_size), notice->data(), head_size);
  });
}

void TcpConnection::request(const Frame& frame, std::span<const Piece> into) {
  inbox_.expect_reply(into, frame.size);
  outbox_.add(frame);
}

Ticket TcpConnection::read(std::span<const Piece> into, RemoteAddress from) {
  return start([&] {
    const std::size_t size = checked_size(into, Access::LocalWrite);
    if (size != 0) request({FrameKind::Read, size, from}, into);
  });
}

Ticket TcpConnection::atomic(const Frame& frame, const Piece& before) {
  return start([&] {
    check_word(before);
    request(frame, {&before, 1});
  });
}

Ticket TcpConnection::fetch_add(const Piece& before, RemoteAddress word, std::uint64_t amount) {
  return atomic({FrameKind::FetchAdd, word_size, word, amount}, before);
}

Ticket TcpConnection::compare_swap(const Piece& before, RemoteAddress word, std::uint64_t expected,
                                   std::uint64_t desired) {
  return atomic({FrameKind::CompareSwap, word_size, word, desired, expected}, before);
}

base::MutableBytes TcpConnection::poll() {
  return guarded([&] {
    if (batching_ && inbox_.has_message()) return inbox_.take_message();
    const bool idle = outbox_.empty() && unfinished_.empty();
    if (!inbox_.has_message() && idle && !ended_ && !armed_at_) {
      if (receive() && !outbox_.empty()) transmit();
    } else if (!inbox_.has_message() || !idle) {
      advance();
    }
    report_end();
    return inbox_.has_message() ? inbox_.take_message() : base::MutableBytes{};
  });
}

RemoteAddress TcpConnection::expose(const Region& region) {
  return guarded([&] {
    const auto& registration = domain_->registration_of(region);
    inbox_.expose(registration);
    return registration->grant().start;
  });
}

bool TcpConnection::completed(Ticket ticket) {
  return guarded([&] {
    const auto number = static_cast<std::uint64_t>(ticket);
    // Asking about a ticket that has just completed costs no system call, the first time.
    if (number == 0 || number > finished_ || !outbox_.empty() || number == last_asked_) advance();
    last_asked_ = number;
    if (number > finished_ && ended_) throw_disconnected();
    return number <= finished_;
  });
}

void TcpConnection::arm() {
  guarded([&] {
    eventfd_t rings = 0;
    if (std::exchange(rung_, false)) ::eventfd_read(bell_.get(), &rings);
    armed_at_ = events();
    // The socket joins the set only now, so a connection that never arms never pays for epoll.
    watch_.update(wake_set_.get(), socket(), !outbox_.empty());
  });
}

void TcpConnection::sleep(base::Deadline deadline) {
  guarded([&] {
    const std::uint64_t before = events();
    while (!inbox_.has_message() && !ended_ && events() == before) {
      if (!base::wait_for(socket(), outbox_.empty() ? POLLIN : POLLIN | POLLOUT, deadline)) return;
      advance();
      if (base::Clock::now() >= deadline) return;
    }
  });
}

void TcpConnection::advance() {
  if (!ended_) receive();
  transmit();
}

/// One system call. False if it brought nothing.
bool TcpConnection::receive() {
  const auto size = receive_some(socket(), inbox_.room());
  if (size > 0) {
    inbox_.received(static_cast<std::size_t>(size));
  } else if (size == 0 || (errno != EAGAIN && errno != EINTR)) {
    ended_ = true;
  }
  return size > 0;
}

/// Sends what it can, and takes note of all that has changed.
void TcpConnection::transmit() {
  batching_ = false;
  if (!ended_ && !outbox_.empty() && !outbox_.flush(socket())) {
    while (receive()) {  // The peer's last messages, or its reason for hanging up.
    }
    ended_ = true;
  }
  while (!unfinished_.empty() && unfinished_.front().bytes_sent <= outbox_.bytes_sent() &&
         unfinished_.front().replies <= inbox_.replies()) {
    unfinished_.pop();
    ++finished_;
  }
  if (!armed_at_) return;
  if (*armed_at_ == events()) {
    watch_.update(wake_set_.get(), socket(), !outbox_.empty());
  } else {
    armed_at_.reset();
    rung_ = true;
    ring(bell_);
  }
}

void TcpConnection::report_end() const {
  if (ended_ && !inbox_.has_message()) throw_disconnected();
}

void TcpConnection::before_hanging_up() {
  // Closing with input unread would reset the connection, and lose output that is still on its way.
  std::array<std::byte, 4096> unread{};
  for (int i = 0; i < 64 && ::recv(socket(), unread.data(), unread.size(), MSG_DONTWAIT) > 0; ++i) {
  }
}

}  // namespace rdmalib::tcp
