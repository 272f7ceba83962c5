#pragma once

#include <map>
#include <optional>

#include "common/control/dialler.hpp"
#include "common/control/frame.hpp"
#include "common/control/peer.hpp"
#include "common/control/stream.hpp"

namespace rfaas::control {

/// The Peer behind every kind of control connection. After the stream's handshake the caller sends
/// Hello with the timeout that it wants, and the other end answers with the one that holds.
class StreamPeer final : public Peer {
 public:
  enum class Role : std::uint8_t { Caller, Answerer, AnswererWithoutTimeout };

  /// `name` is for messages. The other end's Hello must arrive within `timeout`.
  StreamPeer(EventLoop& loop, Role role, std::string name, std::chrono::milliseconds timeout,
             PeerHandlers handlers);

  /// One of these gives the link its stream.
  void attach(std::unique_ptr<Stream> stream);
  void connect(const Address& address, const Credential& credential);

  /// Runs once both ends have said Hello, before any message.
  void when_open(std::function<void()> callback) { on_open_ = std::move(callback); }

  void set_handlers(PeerHandlers handlers) override;
  [[nodiscard]] std::string remote_address() const override { return remote_address_; }
  [[nodiscard]] std::string local_address() const override { return local_address_; }
  [[nodiscard]] std::string identity() const override { return identity_; }
  [[nodiscard]] std::chrono::milliseconds timeout() const override { return timeout_; }
  [[nodiscard]] std::size_t backlog() const override { return outgoing_.size() - sent_; }

 private:
  enum class Phase : std::uint8_t { Connecting, Handshake, Greeting, Open, Closed };

  void send_notice(wire::MessageType type, const wire::Blob& body) override;
  void send_reply(std::uint64_t request, wire::MessageType type, const wire::Blob& body) override;
  void send_request(wire::MessageType type, const wire::Blob& body, Continuation done) override;
  void send(const FrameHeader& header, base::Bytes body);
  void send_hello();
  void flush();

  /// These run callbacks, which may destroy the link. False if it is closed or gone.
  bool receive();
  bool dispatch(Frame frame);
  bool handle_hello(const Message& message);
  bool deliver(const Message& message);
  void advance_handshake();
  void check_heartbeat();
  void close(const Error& reason);

  void schedule_heartbeat();
  void close_soon(const Error& reason);

  EventLoop& loop_;
  Role role_;
  Phase phase_ = Phase::Connecting;
  std::string name_;
  std::string identity_;
  std::string local_address_;
  std::string remote_address_;
  std::chrono::milliseconds timeout_;

  /// Shared, so that a handler survives the link that it destroys.
  std::shared_ptr<const PeerHandlers> handlers_;
  std::function<void()> on_open_;
  std::map<std::uint64_t, Continuation> pending_;
  std::uint64_t last_request_ = 0;
  std::optional<Error> failure_;

  std::unique_ptr<Dialler> dialler_;
  std::unique_ptr<Stream> stream_;
  std::optional<Watch> watch_;
  FrameDecoder decoder_;
  wire::Blob outgoing_;
  std::size_t sent_ = 0;

  Timer timer_;
  base::Deadline last_heard_ = base::Clock::now();
  base::Deadline last_sent_ = last_heard_;
  base::Deadline heartbeat_due_;

  std::shared_ptr<bool> alive_ = std::make_shared<bool>();
};

}  // namespace rfaas::control
