#include "rdmalib/transport/tcp/outbox.hpp"

#include <fmt/core.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cerrno>

#include "rdmalib/transport/socket/socket_connection.hpp"

namespace rdmalib::tcp {
namespace {

/// Enough for a write of max_pieces with its notice.
constexpr std::size_t spans_per_call = 2 * max_pieces;

std::ptrdiff_t send_some(int socket, std::span<iovec> spans) {
  constexpr int flags = MSG_DONTWAIT | MSG_NOSIGNAL;
  if (spans.size() == 1) {
    return ::syscall(SYS_sendto, socket, spans[0].iov_base, spans[0].iov_len, flags, nullptr, 0);
  }
  msghdr message{};
  message.msg_iov = spans.data();
  message.msg_iovlen = spans.size();
  return ::sendmsg(socket, &message, flags);
}

Registration::Hold hold_for_reading(Registration& source) {
  if (auto hold = source.hold()) return hold;
  throw TransportError(TransportError::Cause::Disconnected,
                       "a region ended while the peer was reading it");
}

}  // namespace

void Outbox::push(Span span) {
  const std::size_t size = span.size;
  spans_.push(std::move(span));
  added_ += size;
}

void Outbox::add(const Frame& frame) { push({.size = frame_size, .copy = encode(frame)}); }

void Outbox::add_borrowed(base::Bytes bytes) {
  if (!bytes.empty()) push({bytes.data(), bytes.size()});
}

void Outbox::check_credit() const {
  if (messages_ < ring_slots) return;
  throw std::length_error(
      fmt::format("a message was sent without credit: {} have yet to leave", ring_slots));
}

/// Messages lie one behind the other, so that the kernel takes a batch of them in one piece.
std::byte* Outbox::add_message(std::size_t size) {
  check_credit();
  const std::size_t room = frame_size + size;
  // A connection that keeps up touches only the first page.
  if (messages_ == 0 || next_message_ + room > buffer_.size()) next_message_ = 0;
  std::byte* start = buffer_.data() + next_message_;
  next_message_ += room;
  std::memcpy(start, encode({FrameKind::Message, size}).data(), frame_size);
  push({start, room, Ends::Message});
  ++messages_;
  return start + frame_size;
}

void Outbox::begin_reply(std::size_t size) {
  if (replies_ == max_unfinished) {
    throw_protocol_error(fmt::format("has asked for more than {} replies at once", max_unfinished));
  }
  ++replies_;
  add({FrameKind::Reply, size});
}

void Outbox::add_reply(base::Bytes bytes, std::shared_ptr<Registration> source) {
  begin_reply(bytes.size());
  push({bytes.data(), bytes.size(), Ends::Reply, std::move(source)});
}

void Outbox::add_reply(std::uint64_t word) {
  begin_reply(word_size);
  Span span{.size = word_size, .ends = Ends::Reply};
  base::store(span.copy.data(), word);
  push(std::move(span));
}

bool Outbox::flush(int socket) {
  while (!spans_.empty()) {
    std::array<iovec, spans_per_call> batch;  // NOLINT(*-member-init): filled as far as it is used.
    std::size_t count = 0;
    std::size_t wanted = 0;
    const std::byte* end = nullptr;
    Registration::Hold hold;
    for (std::size_t i = 0; i < spans_.size() && count < batch.size() && !hold; ++i) {
      const Span& span = spans_[i];
      if (span.source) hold = hold_for_reading(*span.source);
      const std::size_t skip = i == 0 ? front_sent_ : 0;
      auto* data = const_cast<std::byte*>(span.data != nullptr ? span.data : span.copy.data());
      const std::size_t size = std::min(span.size - skip, max_bytes_per_call - wanted);
      if (data != end) batch[count++] = {data + skip, 0};
      batch[count - 1].iov_len += size;
      end = data + skip + size;
      wanted += size;
      if (wanted == max_bytes_per_call) break;
    }
    const auto taken = send_some(socket, {batch.data(), count});
    if (taken < 0) return errno == EAGAIN || errno == EINTR;
    hold = {};  // Discarding may destroy what it refers to.
    discard(static_cast<std::size_t>(taken));
    if (static_cast<std::size_t>(taken) < wanted || wanted == max_bytes_per_call) break;
  }
  return true;
}

void Outbox::discard(std::size_t size) {
  sent_ += size;
  front_sent_ += size;
  for (; !spans_.empty() && front_sent_ >= spans_.front().size; spans_.pop()) {
    const Span& span = spans_.front();
    front_sent_ -= span.size;
    if (span.ends == Ends::Message) --messages_;
    if (span.ends == Ends::Reply) --replies_;
  }
}

}  // namespace rdmalib::tcp
