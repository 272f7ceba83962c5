#pragma once

#include <array>
#include <cstdint>
#include <optional>

#include "rdmalib/transport/transport.hpp"

namespace rdmalib::verbs {

inline constexpr std::uint16_t handshake_version = 1;

/// What one end tells the other about itself.
struct Offer {
  std::uint64_t ring_address = 0;
  std::uint32_t ring_key = 0;
  std::uint32_t max_transfer = 0;
  bool has_immediates = false;
  bool has_atomics = false;
};

/// The private data of a connection request, and of its acceptance or rejection. A rejection has
/// an empty offer, and only a request has the token.
///
/// Bytes, little-endian: "rfvb" at 0, the version at 4, flags at 6 (1 immediates, 2 atomics), the
/// ring's address at 8 and key at 16, max_transfer at 20, the token at 24. Every version keeps the
/// first six.
struct Handshake {
  std::uint16_t version = handshake_version;
  Offer offer{};
  Token token{};
};

using HandshakeBytes = std::array<std::byte, 40>;
static_assert(sizeof(HandshakeBytes) <= 56, "a connection request carries no more");

HandshakeBytes encode(const Handshake& handshake);

/// Ignores padding. Of another version's handshake it reads only the version. Empty if the bytes
/// are no handshake at all.
std::optional<Handshake> decode_handshake(Bytes bytes);

}  // namespace rdmalib::verbs
