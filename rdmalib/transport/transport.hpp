#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <string>

#include "rdmalib/transport/connection.hpp"

namespace rdmalib {

/// The numbers are on the wire.
enum class TransportKind : std::uint8_t { Shm = 1, Tcp = 2, Verbs = 3, Fabric = 4 };

/// Which of libfabric's providers the fabric transport uses, and which of its domains. For an empty
/// field a listener takes what suits its address, and the end that connects what suits the
/// listener.
struct FabricChoice {
  std::string provider{};
  std::string domain{};

  [[nodiscard]] bool empty() const { return provider.empty() && domain.empty(); }
  bool operator==(const FabricChoice&) const = default;
};

/// The secret that a listener demands before it reveals anything.
using Token = std::array<std::byte, 16>;

/// Where a listener is.
struct Endpoint {
  TransportKind kind = TransportKind::Shm;
  std::string address;  ///< An IPv4 or IPv6 address; on shm, the name of an abstract Unix socket.
  std::uint16_t port = 0;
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
  virtual std::unique_ptr<Connection> accept(const Token& token, Deadline deadline) = 0;
};

/// Does ahead of time some of what this thread's next `accept` or `connect` would do. Dropping the
/// result frees what has not been used. It never fails: the later step does, with the reason.
using Groundwork = std::shared_ptr<void>;
[[nodiscard]] Groundwork prepare(TransportKind kind) noexcept;

/// Listens at a free port of the IP `address`, which shm ignores. Throws TransportError.
std::unique_ptr<Listener> listen(TransportKind kind, const std::string& address,
                                 const FabricChoice& fabric = {});

/// Goes out from `source_address` if there is one. Throws TransportError or OutOfMemory.
std::unique_ptr<Connection> connect(const Endpoint& endpoint, const Token& token, Deadline deadline,
                                    const std::string& source_address = {},
                                    const FabricChoice& fabric = {});

}  // namespace rdmalib
