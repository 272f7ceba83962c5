#include "rdmalib/transport/transport.hpp"

#include <fmt/core.h>

#include <system_error>

#include "rdmalib/os/text.hpp"
#include "rdmalib/transport/fabric/fabric.hpp"
#include "rdmalib/transport/shm/shm.hpp"
#include "rdmalib/transport/tcp/tcp.hpp"
#include "rdmalib/transport/verbs/verbs.hpp"

namespace rdmalib {
namespace {

[[noreturn]] void throw_unknown(TransportKind kind) {
  throw TransportError(TransportError::Cause::Unavailable,
                       fmt::format("there is no transport number {}", static_cast<int>(kind)));
}

[[noreturn]] void throw_unavailable(std::string_view action, const std::string& address,
                                    const std::system_error& error) {
  throw TransportError(TransportError::Cause::Unavailable,
                       fmt::format("cannot {} '{}': {}", action, printable(address), error.what()));
}

}  // namespace

Groundwork prepare(TransportKind kind) noexcept {
  try {
    if (kind == TransportKind::Shm) return shm::prepare();
    if (kind == TransportKind::Verbs) verbs::open_devices();
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch)
  }
  return nullptr;
}

std::unique_ptr<Listener> listen(TransportKind kind, const std::string& address,
                                 const FabricChoice& fabric) {
  try {
    switch (kind) {
      case TransportKind::Shm:
        return shm::listen();
      case TransportKind::Tcp:
        return tcp::listen(address);
      case TransportKind::Verbs:
        return verbs::listen(address);
      case TransportKind::Fabric:
        return fabric::listen(address, fabric);
      default:
        throw_unknown(kind);
    }
  } catch (const std::system_error& error) {
    throw_unavailable("listen at", address, error);
  }
}

std::unique_ptr<Connection> connect(const Endpoint& endpoint, const Token& token, Deadline deadline,
                                    const std::string& source_address, const FabricChoice& fabric) {
  try {
    switch (endpoint.kind) {
      case TransportKind::Shm:
        return shm::connect(endpoint, token, deadline);
      case TransportKind::Tcp:
        return tcp::connect(endpoint, token, deadline, source_address);
      case TransportKind::Verbs:
        return verbs::connect(endpoint, token, deadline, source_address);
      case TransportKind::Fabric:
        return fabric::connect(endpoint, token, deadline, source_address, fabric);
      default:
        throw_unknown(endpoint.kind);
    }
  } catch (const std::system_error& error) {
    throw_unavailable("connect to", endpoint.address, error);
  }
}

}  // namespace rdmalib
