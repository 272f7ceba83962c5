#pragma once

#include "rdmalib/transport/checks.hpp"

/// How messages look on the fabric and lie in memory.
namespace rdmalib::fabric {

/// Covers the side channel's records and the messages.
inline constexpr std::uint16_t protocol_version = 2;

/// In front of every message. A greeting is this alone.
struct Stamp {
  static constexpr std::size_t size = 8;
  static constexpr std::uint32_t record_mask = 0xFFFFFF;

  std::uint32_t secret = 0;   ///< The receiver's, which only the holder of the token was told.
  std::uint32_t records = 0;  ///< Offers and withdrawals sent before it, within record_mask.
  std::uint8_t number = 0;    ///< Messages sent before it, modulo 256.

  static Stamp read(const std::byte* from) {
    const auto rest = base::load<std::uint32_t>(from + 4);
    return {base::load<std::uint32_t>(from), rest >> 8U, static_cast<std::uint8_t>(rest)};
  }

  void write(std::byte* to) const {
    base::store(to, secret);
    base::store<std::uint32_t>(to + 4, records << 8U | number);
  }
};

/// What a peer may do with a region, and what its provider calls the region's first byte.
struct Offer {
  RegionGrant grant;
  RemoteAddress on_fabric;
};

inline constexpr std::size_t max_packet_size = Stamp::size + max_message_size;
inline constexpr std::size_t slot_size = base::round_up(max_packet_size, 64);
static_assert((Stamp::size + head_size) % 16 == 0);

/// An endpoint has a receive for each credit of one connection, and a few more so that they can be
/// posted again when there is nothing else to do. One that is shared has more, but need not have
/// enough for all: a provider holds back a message that finds none.
inline constexpr std::size_t spare_receives = 4;
inline constexpr std::size_t max_receives = 128;

/// An EFA card has 256 endpoints for all its processes, and a Slingshot card 511. A process aims to
/// take no more than this, by letting up to `max_attachments` connections share each.
inline constexpr std::size_t endpoint_budget = 128;
inline constexpr std::size_t max_attachments = 16;

/// The most that is asked of a provider at once.
inline constexpr std::size_t max_requests = 64;
inline constexpr std::size_t max_vectors = 4;

}  // namespace rdmalib::fabric
