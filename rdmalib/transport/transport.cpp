#include "rdmalib/transport/transport.hpp"

#include <fmt/core.h>

#include <system_error>

#include "base/text.hpp"
#include "rdmalib/transport/backend.hpp"

namespace rdmalib {
namespace {

Driver driver_of(TransportKind kind) {
  const Backend* backend = find_backend(kind);
  if (backend == nullptr) {
    throw TransportError(TransportError::Cause::Unavailable,
                         fmt::format("there is no transport number {}", static_cast<int>(kind)));
  }
#define RFAAS_DRIVER(folder) folder::driver(),
  const std::array drivers{RFAAS_FOR_EACH_BACKEND(RFAAS_DRIVER)};
#undef RFAAS_DRIVER
  return drivers.at(static_cast<std::size_t>(backend - backends().data()));
}

[[noreturn]] void throw_unavailable(std::string_view action, const std::string& address,
                                    const std::system_error& error) {
  throw TransportError(
      TransportError::Cause::Unavailable,
      fmt::format("cannot {} '{}': {}", action, base::printable(address), error.what()));
}

}  // namespace

Prepared prepare(TransportKind kind, const Settings& settings) noexcept {
  try {
    const Driver driver = driver_of(kind);
    return driver.prepare != nullptr ? driver.prepare(settings) : nullptr;
  } catch (const std::exception&) {
    return nullptr;
  }
}

std::unique_ptr<Listener> listen(TransportKind kind, const std::string& address,
                                 const TransportOptions& options) {
  try {
    return driver_of(kind).listen(address, options);
  } catch (const std::system_error& error) {
    throw_unavailable("listen at", address, error);
  }
}

std::unique_ptr<Connection> connect(const Endpoint& endpoint, const Token& token,
                                    base::Deadline deadline, const TransportOptions& options) {
  try {
    return driver_of(endpoint.kind).connect(endpoint, token, deadline, options);
  } catch (const std::system_error& error) {
    throw_unavailable("connect to", endpoint.address, error);
  }
}

}  // namespace rdmalib
