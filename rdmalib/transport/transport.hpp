#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>

#include "rdmalib/transport/cards.hpp"
#include "rdmalib/transport/connection.hpp"
#include "rdmalib/transport/settings.hpp"

namespace rdmalib {

/// The secret that a listener demands before it reveals anything.
using Token = std::array<std::byte, 16>;

/// Takes the same time wherever the two differ.
inline bool same_token(const Token& left, const Token& right) {
  volatile unsigned difference = 0;  // Volatile, so that the compiler cannot stop early.
  for (std::size_t i = 0; i < left.size(); ++i) {
    difference = difference | std::to_integer<unsigned>(left[i] ^ right[i]);
  }
  return difference == 0;
}

/// Where a listener is.
struct Endpoint {
  TransportKind kind = TransportKind::Shm;
  std::string address;  ///< An IPv4 or IPv6 address; on shm, the name of an abstract Unix socket.
  std::uint16_t port = 0;
  bool tcp = false;  ///< It is a TCP port, which any route to that host leads to.
};

/// How one end makes its connections. Each back end uses what applies to it.
struct TransportOptions {
  std::string source_address{};  ///< For the end that connects. By default the routes decide.
  std::optional<Card> card{};    ///< By default one that suits the addresses and the settings.
  Settings settings{};

  /// Connections of one process that have the same `group`, other than 0, may share what a card has
  /// few of. Abandoning one may then end them all, and whoever destroys one without abandoning it
  /// knows that the peer has no transfer under way.
  std::uint64_t group = 0;
  std::size_t expected_connections = 1;  ///< Of all groups.
};

class Listener {
 public:
  Listener() = default;
  Listener(const Listener&) = delete;
  Listener& operator=(const Listener&) = delete;
  virtual ~Listener() = default;

  [[nodiscard]] virtual const Endpoint& endpoint() const = 0;

  /// The next peer that presents the token, or null at the deadline. Strangers are turned away,
  /// and a silent one holds nobody up. The connection outlives the listener, and its slots are
  /// first touched by the calling thread.
  virtual std::unique_ptr<Connection> accept(const Token& token, base::Deadline deadline) = 0;
};

/// Does ahead of time some of what this thread's next `accept` or `connect` would do. Dropping the
/// result frees what has not been used. It never fails: the later step does, with the reason.
using Prepared = std::shared_ptr<void>;
[[nodiscard]] Prepared prepare(TransportKind kind, const Settings& settings = {}) noexcept;

/// Listens at a free port of the IP `address`, or of the card's own. Throws TransportError.
std::unique_ptr<Listener> listen(TransportKind kind, const std::string& address,
                                 const TransportOptions& options = {});

/// Throws TransportError or OutOfMemory.
std::unique_ptr<Connection> connect(const Endpoint& endpoint, const Token& token,
                                    base::Deadline deadline, const TransportOptions& options = {});

/// A back end's part in those three.
struct Driver {
  std::unique_ptr<Listener> (*listen)(const std::string& address, const TransportOptions& options);
  std::unique_ptr<Connection> (*connect)(const Endpoint& endpoint, const Token& token,
                                         base::Deadline deadline, const TransportOptions& options);
  Prepared (*prepare)(const Settings& settings) = nullptr;
};

#define RFAAS_DECLARE_DRIVER(folder) \
  namespace folder {                 \
  Driver driver();                   \
  }
RFAAS_FOR_EACH_BACKEND(RFAAS_DECLARE_DRIVER)
#undef RFAAS_DECLARE_DRIVER

}  // namespace rdmalib
