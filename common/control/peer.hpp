#pragma once

#include <chrono>
#include <filesystem>
#include <functional>
#include <memory>
#include <string>
#include <variant>

#include "common/control/event_loop.hpp"
#include "common/wire/records.hpp"
#include "rdmalib/os/descriptor.hpp"

namespace rfaas::control {

/// Who someone is, and the secret that proves it.
struct Credential {
  std::string identity;
  std::array<std::byte, 32> secret{};
};

/// Reads a key file: the default one if `file` is empty. Throws Error.
Credential read_key_file(const std::filesystem::path& file);

/// A message that has arrived.
struct Message {
  wire::MessageType type{};
  std::uint64_t request = 0;  ///< What to pass to `reply`, or 0 if no answer is wanted.
  wire::Blob body;

  template <class Record>
  [[nodiscard]] bool is() const {
    return type == Record::type;
  }
  template <class Record>
  [[nodiscard]] Record as() const {
    return wire::decode<Record>(body);
  }
};

/// An answer, or why there is none: the peer's Failure, or the end of the connection.
template <class Reply>
using Outcome = std::variant<Reply, Error>;

struct PeerHandlers {
  /// A request or a notice. If it throws Error, a request is answered with that failure.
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
  /// Resolves, connects and authenticates within `timeout`, which is also the silence that both
  /// ends will bear. Closes with Unreachable, AccessDenied or ProtocolError if it cannot.
  static std::unique_ptr<Peer> dial(EventLoop& loop, const std::string& host, std::uint16_t port,
                                    const Credential& credential, std::chrono::milliseconds timeout,
                                    PeerHandlers handlers);

  /// The client's end of a socket pair to its own child. Holding it is proof enough: no TLS.
  static std::unique_ptr<Peer> to_child(EventLoop& loop, rdmalib::Descriptor socket,
                                        std::chrono::milliseconds timeout, PeerHandlers handlers);

  virtual ~Peer() = default;

  /// The IP address of the other end, once connected. Loopback for a socket pair.
  [[nodiscard]] virtual std::string remote_address() const = 0;

  template <class Record>
  void notify(const Record& record);

  template <class Record>
  void reply(std::uint64_t request, const Record& record);

  template <class Request>
  void ask(const Request& request, std::function<void(Outcome<typename Request::Reply>)> done);
};

}  // namespace rfaas::control
