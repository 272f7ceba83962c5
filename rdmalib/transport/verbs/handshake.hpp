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
  std::uint8_t reads_started = 0;  ///< At once. rdma_cm carries these two by itself.
  std::uint8_t reads_answered = 0;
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
std::optional<Handshake> decode_handshake(base::Bytes bytes);

/// Where a queue pair is, for ends that meet without rdma_cm.
struct PairAddress {
  std::array<std::byte, 16> gid{};
  std::uint32_t number = 0;
  std::uint32_t first_packet = 0;  ///< The sequence number that it starts sending with.
  std::uint16_t lid = 0;           ///< 0 on Ethernet.
  std::uint8_t mtu = 0;            ///< An ibv_mtu.
  bool needs_gid = false;          ///< Its packets must have a global route header.
};

/// What each of those ends sends the other. docs/internals/transports.md has the bytes.
struct Introduction {
  Handshake handshake;
  PairAddress address;
};

using IntroductionBytes = std::array<std::byte, 72>;

IntroductionBytes encode_introduction(const Introduction& introduction);

/// Empty unless it is of this version, and names a queue pair that could exist.
std::optional<Introduction> decode_introduction(const IntroductionBytes& bytes);

}  // namespace rdmalib::verbs
