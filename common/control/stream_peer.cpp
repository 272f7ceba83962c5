#include "common/control/stream_peer.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "base/text.hpp"
#include "common/control/tls.hpp"

namespace rfaas::control {
namespace {

using base::Clock;

/// At least a TLS record, so that no bytes wait inside OpenSSL where the loop cannot see them.
constexpr std::size_t read_size = std::size_t{64} << 10;

/// After this many reads, other connections get their turn.
constexpr int reads_per_turn = 32;

constexpr int heartbeats_per_timeout = 4;

/// An empty queue keeps no more room than this.
constexpr std::size_t idle_queue_capacity = 1024;

std::chrono::milliseconds clamp_timeout(std::chrono::milliseconds timeout) {
  return std::clamp(timeout, min_peer_timeout, max_peer_timeout);
}

Error too_large(const wire::Blob& body) {
  return {ErrorCode::InvalidArgument,
          fmt::format("cannot send a control message of {}: the limit is {}",
                      base::format_size(body.size()), base::format_size(wire::max_frame_size))};
}

}  // namespace

StreamPeer::StreamPeer(EventLoop& loop, Role role, std::string name,
                       std::chrono::milliseconds timeout, PeerHandlers handlers)
    : loop_(loop),
      role_(role),
      name_(std::move(name)),
      timeout_(clamp_timeout(timeout)),
      handlers_(std::make_shared<const PeerHandlers>(std::move(handlers))),
      timer_(loop) {
  if (role_ == Role::Caller) send_hello();
  schedule_heartbeat();
}

void StreamPeer::attach(std::unique_ptr<Stream> stream) {
  stream_ = std::move(stream);
  local_address_ = local_end(stream_->socket()).host;
  remote_address_ = remote_end(stream_->socket()).host;
  identity_ = stream_->identity();
  phase_ = Phase::Handshake;
  watch_.emplace(loop_, stream_->socket());
  watch_->when_writable([this] { advance_handshake(); });
}

void StreamPeer::connect(const Address& address, const Credential& credential) {
  const auto connected = [this, credential](Outcome<base::Descriptor> outcome) {
    dialler_.reset();
    try {
      if (const auto* error = std::get_if<Error>(&outcome)) throw Error(*error);
      attach(tls_client(std::get<base::Descriptor>(std::move(outcome)), credential));
    } catch (const Error& error) {
      close(error);
    }
  };
  dialler_ = std::make_unique<Dialler>(loop_, address, last_heard_ + timeout_, connected);
}

void StreamPeer::set_handlers(PeerHandlers handlers) {
  handlers_ = std::make_shared<const PeerHandlers>(std::move(handlers));
}

void StreamPeer::send_notice(wire::MessageType type, const wire::Blob& body) {
  if (body.size() > wire::max_frame_size) throw too_large(body);
  send({type}, body);
}

void StreamPeer::send_reply(std::uint64_t request, wire::MessageType type, const wire::Blob& body) {
  if (request == 0) return;
  if (body.size() <= wire::max_frame_size) {
    send({type, true, request}, body);
    return;
  }
  const Error error = too_large(body);
  send({wire::Failure::type, true, request},
       wire::encode(wire::Failure{error.code(), error.what()}));
}

void StreamPeer::send_request(wire::MessageType type, const wire::Blob& body, Continuation done) {
  if (phase_ == Phase::Closed || body.size() > wire::max_frame_size) {
    loop_.post([alive = std::weak_ptr(alive_), done = std::move(done),
                error = failure_.value_or(too_large(body))] {
      if (!alive.expired()) done(error);
    });
    return;
  }
  pending_.emplace(++last_request_, std::move(done));
  send({type, false, last_request_}, body);
}

void StreamPeer::send(const FrameHeader& header, base::Bytes body) {
  if (failure_) return;
  const bool was_idle = backlog() == 0;
  if (backlog() + body.size() > max_backlog) {
    close_soon({ErrorCode::Unreachable,
                fmt::format("it has left {} unread", base::format_size(backlog()))});
    return;
  }
  append_frame(outgoing_, header, body);
  if (was_idle && phase_ >= Phase::Greeting) flush();
}

void StreamPeer::send_hello() {
  // Whatever an answerer has queued comes after this.
  wire::Blob first;
  append_frame(first, {Hello::type}, wire::encode(Hello{wire::protocol_version, timeout_}));
  outgoing_.insert(outgoing_.begin(), first.begin(), first.end());
}

void StreamPeer::flush() {
  if (failure_ || (role_ != Role::Caller && phase_ != Phase::Open)) return;
  last_sent_ = Clock::now();
  try {
    while (backlog() > 0) {
      const std::size_t written = stream_->write(std::span(outgoing_).subspan(sent_));
      if (written == 0) break;
      sent_ += written;
    }
  } catch (const Error&) {
    // What the other end said last may explain it. Reading comes to the end after that.
    return;
  }
  if (sent_ >= backlog()) {
    outgoing_.erase(outgoing_.begin(), outgoing_.begin() + static_cast<std::ptrdiff_t>(sent_));
    sent_ = 0;
  }
  if (backlog() > 0) {
    watch_->when_writable([this] { flush(); });
  } else if (outgoing_.capacity() > idle_queue_capacity) {
    outgoing_ = wire::Blob();
  }
}

void StreamPeer::advance_handshake() {
  Stream::Handshake progress{};
  try {
    progress = stream_->advance_handshake();
  } catch (const Error& error) {
    close(error);
    return;
  }
  if (progress == Stream::Handshake::WantsRead) {
    watch_->when_readable([this] { advance_handshake(); });
  } else if (progress == Stream::Handshake::WantsWrite) {
    watch_->when_writable([this] { advance_handshake(); });
  } else {
    identity_ = stream_->identity();
    phase_ = Phase::Greeting;
    flush();
    receive();
  }
}

bool StreamPeer::receive() {
  std::array<std::byte, read_size> buffer;  // NOLINT(*-member-init): only what is read is used
  base::Bytes unread;
  for (int reads = 0; !unread.empty() || reads < reads_per_turn;) {
    std::optional<Frame> frame;
    try {
      if (unread.empty()) {
        unread = std::span(buffer).first(stream_->read(buffer));
        if (unread.empty()) break;
        ++reads;
        if (phase_ == Phase::Open) last_heard_ = Clock::now();
      }
      frame = decoder_.next(unread);
    } catch (const Error& error) {
      close(error);
      return false;
    }
    if (frame && !dispatch(std::move(*frame))) return false;
  }
  watch_->when_readable([this] { receive(); });
  return true;
}

bool StreamPeer::dispatch(Frame frame) {
  if (phase_ == Phase::Greeting) return handle_hello(frame.message);
  if (frame.message.type == heartbeat_type) return true;
  if (!frame.is_reply) return deliver(frame.message);
  const auto waiting = pending_.extract(frame.message.request);
  if (waiting.empty()) {
    close({ErrorCode::ProtocolError, "it answered a request that was never made"});
    return false;
  }
  const std::weak_ptr alive = alive_;
  waiting.mapped()(std::move(frame.message));
  return !alive.expired();
}

bool StreamPeer::handle_hello(const Message& message) {
  Hello hello;
  try {
    if (!message.is<Hello>()) throw Error(ErrorCode::ProtocolError, "it did not say hello");
    hello = message.as<Hello>();
  } catch (const Error& error) {
    close(error);
    return false;
  }
  timeout_ = clamp_timeout(hello.timeout);
  phase_ = Phase::Open;
  if (role_ != Role::Caller) {
    send_hello();
    flush();
  }
  if (hello.version != wire::protocol_version) {
    phase_ = Phase::Greeting;
    close({ErrorCode::ProtocolError,
           fmt::format("it speaks version {} of the protocol, and this program version {} (use the "
                       "same release of rFaaS at both ends)",
                       hello.version, wire::protocol_version)});
    return false;
  }
  last_heard_ = Clock::now();
  schedule_heartbeat();
  const std::weak_ptr alive = alive_;
  if (on_open_) std::exchange(on_open_, nullptr)();
  return !alive.expired();
}

bool StreamPeer::deliver(const Message& message) {
  const std::weak_ptr alive = alive_;
  const auto handlers = handlers_;
  std::optional<Error> failure;
  try {
    if (handlers->on_message) {
      handlers->on_message(message);
    } else {
      message.refuse();
    }
  } catch (const Error& error) {
    failure = error;
  } catch (const std::exception& error) {
    failure = Error(ErrorCode::SystemError, error.what());
  }
  if (alive.expired()) return false;
  if (failure && message.request == 0) {
    close(*failure);
    return false;
  }
  if (failure) fail(message.request, *failure);
  return true;
}

void StreamPeer::schedule_heartbeat() {
  if (failure_) return;
  heartbeat_due_ = role_ == Role::AnswererWithoutTimeout ? base::never : last_heard_ + timeout_;
  if (phase_ == Phase::Open) {
    heartbeat_due_ = std::min(heartbeat_due_, last_sent_ + timeout_ / heartbeats_per_timeout);
  }
  timer_.at(heartbeat_due_, [this] { check_heartbeat(); });
}

void StreamPeer::check_heartbeat() {
  const auto now = Clock::now();
  // Time during which this end did not run does not count toward the peer's timeout.
  last_heard_ = std::min(now, last_heard_ + (now - heartbeat_due_));
  const auto is_silent = [&] {
    return role_ != Role::AnswererWithoutTimeout && now - last_heard_ >= timeout_;
  };
  if (is_silent() && phase_ >= Phase::Greeting && !receive()) return;
  if (is_silent()) {
    close({ErrorCode::Unreachable,
           fmt::format("it was silent for {}", base::format_duration(timeout_))});
    return;
  }
  if (phase_ == Phase::Open && now - last_sent_ >= timeout_ / heartbeats_per_timeout) {
    if (backlog() == 0) send({heartbeat_type}, {});
    last_sent_ = now;
  }
  schedule_heartbeat();
}

void StreamPeer::close_soon(const Error& reason) {
  failure_ = reason;
  timer_.at(Clock::now(), [this, reason] { close(reason); });
}

void StreamPeer::close(const Error& reason) {
  const std::string_view what = phase_ == Phase::Open   ? "lost the connection to"
                                : role_ == Role::Caller ? "cannot connect to"
                                                        : "turned away";
  const Error error(reason.code(), fmt::format("{} {}: {}", what, name_, reason.what()));
  failure_ = error;
  phase_ = Phase::Closed;
  timer_.cancel();
  watch_.reset();
  stream_.reset();
  dialler_.reset();
  outgoing_ = wire::Blob();
  sent_ = 0;

  const std::weak_ptr alive = alive_;
  const auto handlers = handlers_;
  if (handlers->on_closed) handlers->on_closed(error);
  while (!alive.expired() && !pending_.empty()) pending_.extract(pending_.begin()).mapped()(error);
}

}  // namespace rfaas::control
