#include "rdmalib/transport/fabric/side_channel.hpp"

#include <fmt/core.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sys/socket.h>

#include <cerrno>

#include "base/text.hpp"
#include "rdmalib/transport/socket/socket_connection.hpp"

namespace rdmalib::fabric {
namespace {

constexpr std::size_t offer_words = 6;
constexpr std::size_t max_offers = std::size_t{1} << 20;

std::string as_text(base::Bytes bytes) {
  return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
}

template <class Value>
base::Bytes bytes_of(const Value& value) {
  return std::as_bytes(std::span(&value, 1));
}

void expect_record(bool is_valid) {
  if (!is_valid) throw_protocol_error("sent a malformed record on the side channel");
}

}  // namespace

void PeerRecords::take(base::Bytes bytes) {
  partial_.insert(partial_.end(), bytes.begin(), bytes.end());
  base::Bytes left = partial_;
  while (left.size() >= prefix_size) {
    const std::size_t size = base::load<std::uint16_t>(&left[2]);
    expect_record(size <= max_size);
    if (left.size() < prefix_size + size) break;
    apply(base::load<SideRecordKind>(left.data()), left.subspan(prefix_size, size));
    left = left.subspan(prefix_size + size);
  }
  partial_.erase(partial_.begin(), partial_.end() - std::ssize(left));
}

void PeerRecords::apply(SideRecordKind kind, base::Bytes body) {
  switch (kind) {
    case SideRecordKind::Provider:
      expect_record(body.size() >= 4 && !introduction);
      if (base::load<std::uint32_t>(body.data()) != protocol_version) {
        throw_protocol_error(
            fmt::format("does not speak version {} of the fabric protocol (run "
                        "the same release of rFaaS at both ends)",
                        protocol_version));
      }
      expect_record(body.size() > 12);
      introduction = {base::load<std::uint32_t>(&body[4]), as_text(body.subspan(12)),
                      base::load<std::uint32_t>(&body[8])};
      return;
    case SideRecordKind::Address:
      expect_record(body.size() > 4 && !address);
      address = {base::load<std::uint32_t>(body.data()), {body.begin() + 4, body.end()}};
      return;
    case SideRecordKind::Ready:
      ready = true;
      return;
    case SideRecordKind::Refusal:
      throw TransportError(TransportError::Cause::Unavailable,
                           "at the other end, " + base::printable(as_text(body)));
    case SideRecordKind::Offer:
      add_offer(body);
      ++counted_;
      return;
    case SideRecordKind::Withdrawal:
      expect_record(body.size() == word_size);
      offers_.erase(base::load<std::uint64_t>(body.data()));
      ++counted_;
      return;
    case SideRecordKind::Goodbye:
      expect_record(body.size() == word_size);
      messages_before_goodbye = base::load<std::uint64_t>(body.data());
      return;
  }
  expect_record(false);
}

void PeerRecords::add_offer(base::Bytes body) {
  expect_record(body.size() == offer_words * word_size);
  if (offers_.size() == max_offers) throw_protocol_error("offered too many regions");
  const auto word = [&](std::size_t index) {
    return base::load<std::uint64_t>(&body[index * word_size]);
  };
  offers_[word(0)] = {{{word(1), word(0)}, word(2), static_cast<Access>(word(3))},
                      {word(4), word(5)}};
}

RemoteAddress PeerRecords::translate(RemoteAddress at, std::uint64_t size, Access wanted) const {
  const auto found = offers_.find(at.key);
  if (found == offers_.end() || !found->second.grant.covers(at, size, wanted)) {
    throw_access_denied(at, size);
  }
  const Offer& offer = found->second;
  return {offer.on_fabric.address + offer.grant.offset_of(at), offer.on_fabric.key};
}

bool PeerRecords::has_heard(std::uint32_t records) const {
  return ((counted_ - records) & Stamp::record_mask) <= Stamp::record_mask / 2;
}

SideChannel::SideChannel(int socket) : socket_(socket) {
  const int on = 1;
  ::setsockopt(socket_, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
}

void SideChannel::introduce(const Introduction& introduction) {
  const std::array<std::uint32_t, 3> fixed{protocol_version, introduction.address_format,
                                           introduction.vni};
  post(SideRecordKind::Provider, bytes_of(fixed), std::as_bytes(std::span(introduction.provider)));
}

void SideChannel::send_address(const PeerAddress& address) {
  post(SideRecordKind::Address, bytes_of(address.secret), address.name);
}

void SideChannel::refuse(std::string_view reason) {
  post(SideRecordKind::Refusal, std::as_bytes(std::span(reason.substr(0, PeerRecords::max_size))));
}

void SideChannel::offer(const Offer& offer) {
  const RegionGrant& grant = offer.grant;
  const std::array<std::uint64_t, offer_words> words{
      grant.start.key,         grant.start.address, grant.size, static_cast<unsigned>(grant.access),
      offer.on_fabric.address, offer.on_fabric.key};
  post(SideRecordKind::Offer, bytes_of(words));
  ++counted_;
}

void SideChannel::withdraw(std::uint64_t key) {
  post(SideRecordKind::Withdrawal, bytes_of(key));
  ++counted_;
}

void SideChannel::say_goodbye(std::uint64_t messages) {
  post(SideRecordKind::Goodbye, bytes_of(messages));
}

void SideChannel::post(SideRecordKind kind, base::Bytes fixed, base::Bytes rest) {
  const std::size_t at = output_.size();
  const std::size_t size = fixed.size() + rest.size();
  output_.resize(at + PeerRecords::prefix_size + size);
  std::byte* record = &output_[at];
  base::store(record, kind);
  base::store(record + 2, static_cast<std::uint16_t>(size));
  std::ranges::copy(rest, std::ranges::copy(fixed, record + PeerRecords::prefix_size).out);
  flush();
}

void SideChannel::flush() {
  if (output_.empty()) return;
  const auto sent = ::send(socket_, output_.data(), output_.size(), MSG_NOSIGNAL | MSG_DONTWAIT);
  if (sent >= 0) {
    output_.erase(output_.begin(), output_.begin() + sent);
  } else if (errno != EAGAIN && errno != EINTR) {
    output_.clear();  // Reading will find the end, after whatever the peer had sent.
  }
}

void SideChannel::exchange() {
  flush();
  std::array<std::byte, 4096> bytes;
  // Bounded, so that a peer that never stops talking cannot hold this thread.
  for (int turn = 0; turn < 64 && !closed_; ++turn) {
    const auto size = ::recv(socket_, bytes.data(), bytes.size(), MSG_DONTWAIT);
    if (size < 0 && (errno == EAGAIN || errno == EINTR)) return;
    closed_ = size <= 0;
    if (size > 0) peer_.take(base::Bytes(bytes).first(static_cast<std::size_t>(size)));
  }
}

void SideChannel::wait(base::Deadline until, base::Deadline deadline) const {
  if (closed_ || base::Clock::now() >= deadline) {
    throw TransportError(TransportError::Cause::Unreachable,
                         closed_ ? "it hung up" : "it did not answer in time");
  }
  base::wait_for(socket_, output_pending() ? POLLIN | POLLOUT : POLLIN, std::min(until, deadline));
}

}  // namespace rdmalib::fabric
