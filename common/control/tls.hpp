#pragma once

#include <functional>
#include <memory>
#include <optional>

#include "common/control/stream.hpp"

/// TLS 1.3 with an external pre-shared key and an ephemeral key exchange.
namespace rfaas::control {

/// The secret of an identity, or nothing to turn it away.
using SecretLookup = std::function<std::optional<Secret>(const std::string& identity)>;

/// Sets OpenSSL up, which takes milliseconds, ahead of the first connection. Throws Error.
void prepare_tls();

std::unique_ptr<Stream> tls_client(base::Descriptor socket, const Credential& credential);
std::unique_ptr<Stream> tls_server(base::Descriptor socket, SecretLookup lookup);

}  // namespace rfaas::control
