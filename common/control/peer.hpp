#pragma once

#include <chrono>
#include <functional>
#include <memory>
#include <string>
#include <variant>

#include "base/os/descriptor.hpp"
#include "common/control/event_loop.hpp"
#include "common/control/key_file.hpp"
#include "common/control/message.hpp"

namespace rfaas::control {

/// The range to which both ends clamp the timeout for a silent peer.
inline constexpr std::chrono::milliseconds min_peer_timeout{100};
inline constexpr std::chrono::milliseconds max_peer_timeout = std::chrono::hours(24);

/// A connection is closed when more than this waits to be sent on it.
inline constexpr std::size_t max_backlog = std::size_t{64} << 20;

/// An answer, or why there is none: the peer's Failure, or the end of the connection.
template <class Reply>
using Outcome = std::variant<Reply, Error>;

struct PeerHandlers {
  /// A request or a notice. If it throws Error, a request is answered with that failure, and
  /// a notice closes the connection.
  std::function<void(const Message&)> on_message;
  /// Runs once, before pending requests fail, unless the Peer is destroyed first.
  std::function<void(const Error&)> on_closed;
};

/// One end of a control connection: authenticated, framed, and kept alive by heartbeats. It belongs
/// to its loop's thread. Messages may be sent at once; they leave when the handshake is done.
/// Callbacks run from the loop, never from inside a call, and may destroy the Peer. Destroying it
/// closes the connection, and no callback runs after that.
class Peer {
 public:
  /// Resolves, connects and authenticates within `timeout`, which is also how long either end may
  /// stay silent. Closes with Unreachable, AccessDenied or ProtocolError if it cannot.
  static std::unique_ptr<Peer> dial(EventLoop& loop, const std::string& host, std::uint16_t port,
                                    const Credential& credential, std::chrono::milliseconds timeout,
                                    PeerHandlers handlers);

  /// The client's end of a socket pair to its own child. Holding it is proof enough: no TLS.
  static std::unique_ptr<Peer> to_child(EventLoop& loop, base::Descriptor socket,
                                        std::chrono::milliseconds timeout, PeerHandlers handlers);

  /// The child's end of that pair. It never times out, so that the parent may be suspended or sit
  /// in a debugger.
  static std::unique_ptr<Peer> to_parent(EventLoop& loop, base::Descriptor socket,
                                         PeerHandlers handlers);

  Peer() = default;
  Peer(const Peer&) = delete;
  Peer& operator=(const Peer&) = delete;
  virtual ~Peer() = default;

  virtual void set_handlers(PeerHandlers handlers) = 0;

  /// The IP addresses of the two ends, once connected. Loopback for a socket pair.
  [[nodiscard]] virtual std::string remote_address() const = 0;
  [[nodiscard]] virtual std::string local_address() const = 0;

  /// Which key the dialler proved that it has, and whose that is.
  [[nodiscard]] virtual std::string identity() const = 0;
  [[nodiscard]] std::string tenant() const { return tenant_of(identity()); }
  [[nodiscard]] bool is_owner() const { return identity() == owner_identity; }

  /// How long either end may stay silent, as the two have agreed.
  [[nodiscard]] virtual std::chrono::milliseconds timeout() const = 0;

  /// The bytes that still wait to be sent.
  [[nodiscard]] virtual std::size_t backlog() const = 0;

  /// Throws Error if the record is larger than a frame.
  template <class Record>
  void notify(const Record& record) {
    send_notice(Record::type, wire::encode(record));
  }

  /// Does nothing if `request` is 0. An answer that is larger than a frame becomes a Failure.
  template <class Record>
  void reply(std::uint64_t request, const Record& record) {
    send_reply(request, Record::type, wire::encode(record));
  }
  void fail(std::uint64_t request, const Error& error) {
    reply(request, wire::Failure{error.code(), error.what()});
  }

  template <class Request>
  void ask(const Request& request, std::function<void(Outcome<typename Request::Reply>)> done) {
    send_request(Request::type, wire::encode(request),
                 [done = std::move(done)](const Outcome<Message>& answer) {
                   done(interpret<typename Request::Reply>(answer));
                 });
  }

 protected:
  using Continuation = std::function<void(const Outcome<Message>&)>;

  virtual void send_notice(wire::MessageType type, const wire::Blob& body) = 0;
  virtual void send_reply(std::uint64_t request, wire::MessageType type,
                          const wire::Blob& body) = 0;
  virtual void send_request(wire::MessageType type, const wire::Blob& body, Continuation done) = 0;

 private:
  template <class Reply>
  static Outcome<Reply> interpret(const Outcome<Message>& answer) {
    if (const auto* error = std::get_if<Error>(&answer)) return *error;
    const auto& message = std::get<Message>(answer);
    try {
      if (message.is<Reply>()) return message.as<Reply>();
      return message.as_error();
    } catch (const Error& error) {
      return error;
    }
  }
};

}  // namespace rfaas::control
