#include "rdmalib/transport/verbs/handshake.hpp"

#include <algorithm>

namespace rdmalib::verbs {
namespace {

constexpr std::uint32_t magic = 0x62766672;
constexpr std::size_t version_at = 4;
constexpr std::size_t flags_at = 6;
constexpr std::size_t address_at = 8;
constexpr std::size_t key_at = 16;
constexpr std::size_t max_transfer_at = 20;
constexpr std::size_t token_at = 24;
constexpr unsigned immediates_flag = 1;
constexpr unsigned atomics_flag = 2;

static_assert(token_at + sizeof(Token) == sizeof(HandshakeBytes));

constexpr std::size_t gid_at = sizeof(HandshakeBytes);
constexpr std::size_t number_at = 56;
constexpr std::size_t first_packet_at = 60;
constexpr std::size_t lid_at = 64;
constexpr std::size_t mtu_at = 66;
constexpr std::size_t needs_gid_at = 67;
constexpr std::size_t reads_started_at = 68;
constexpr std::size_t reads_answered_at = 69;

}  // namespace

HandshakeBytes encode(const Handshake& handshake) {
  const Offer& offer = handshake.offer;
  HandshakeBytes bytes{};
  base::store(bytes.data(), magic);
  base::store(&bytes[version_at], handshake.version);
  base::store(&bytes[flags_at],
              static_cast<std::uint16_t>((offer.has_immediates ? immediates_flag : 0) |
                                         (offer.has_atomics ? atomics_flag : 0)));
  base::store(&bytes[address_at], offer.ring_address);
  base::store(&bytes[key_at], offer.ring_key);
  base::store(&bytes[max_transfer_at], offer.max_transfer);
  std::ranges::copy(handshake.token, &bytes[token_at]);
  return bytes;
}

std::optional<Handshake> decode_handshake(base::Bytes bytes) {
  if (bytes.size() < flags_at || base::load<std::uint32_t>(bytes.data()) != magic)
    return std::nullopt;
  Handshake handshake{.version = base::load<std::uint16_t>(&bytes[version_at])};
  if (handshake.version != handshake_version) return handshake;
  if (bytes.size() < sizeof(HandshakeBytes)) return std::nullopt;
  const unsigned flags = base::load<std::uint16_t>(&bytes[flags_at]);
  handshake.offer = {.ring_address = base::load<std::uint64_t>(&bytes[address_at]),
                     .ring_key = base::load<std::uint32_t>(&bytes[key_at]),
                     .max_transfer = base::load<std::uint32_t>(&bytes[max_transfer_at]),
                     .has_immediates = (flags & immediates_flag) != 0,
                     .has_atomics = (flags & atomics_flag) != 0};
  std::ranges::copy(bytes.subspan(token_at, sizeof(Token)), handshake.token.begin());
  return handshake;
}

IntroductionBytes encode_introduction(const Introduction& introduction) {
  const PairAddress& address = introduction.address;
  IntroductionBytes bytes{};
  std::ranges::copy(encode(introduction.handshake), bytes.begin());
  std::ranges::copy(address.gid, &bytes[gid_at]);
  base::store(&bytes[number_at], address.number);
  base::store(&bytes[first_packet_at], address.first_packet);
  base::store(&bytes[lid_at], address.lid);
  base::store(&bytes[mtu_at], address.mtu);
  base::store(&bytes[needs_gid_at], static_cast<std::uint8_t>(address.needs_gid));
  base::store(&bytes[reads_started_at], introduction.handshake.offer.reads_started);
  base::store(&bytes[reads_answered_at], introduction.handshake.offer.reads_answered);
  return bytes;
}

std::optional<Introduction> decode_introduction(const IntroductionBytes& bytes) {
  std::optional<Handshake> handshake = decode_handshake(bytes);
  if (!handshake || handshake->version != handshake_version) return std::nullopt;
  handshake->offer.reads_started = base::load<std::uint8_t>(&bytes[reads_started_at]);
  handshake->offer.reads_answered = base::load<std::uint8_t>(&bytes[reads_answered_at]);
  PairAddress address{.number = base::load<std::uint32_t>(&bytes[number_at]),
                      .first_packet = base::load<std::uint32_t>(&bytes[first_packet_at]),
                      .lid = base::load<std::uint16_t>(&bytes[lid_at]),
                      .mtu = base::load<std::uint8_t>(&bytes[mtu_at]),
                      .needs_gid = bytes[needs_gid_at] != std::byte{0}};
  std::copy_n(&bytes[gid_at], address.gid.size(), address.gid.begin());
  // Numbers have 24 bits, the first two are the subnet's own, and there are five MTUs.
  if ((address.number | address.first_packet) >> 24 != 0 || address.number < 2 || address.mtu < 1 ||
      address.mtu > 5) {
    return std::nullopt;
  }
  return Introduction{*handshake, address};
}

}  // namespace rdmalib::verbs
