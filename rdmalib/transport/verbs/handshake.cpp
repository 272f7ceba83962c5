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

}  // namespace

HandshakeBytes encode(const Handshake& handshake) {
  const Offer& offer = handshake.offer;
  HandshakeBytes bytes{};
  store(bytes.data(), magic);
  store(&bytes[version_at], handshake.version);
  store(&bytes[flags_at], static_cast<std::uint16_t>((offer.has_immediates ? immediates_flag : 0) |
                                                     (offer.has_atomics ? atomics_flag : 0)));
  store(&bytes[address_at], offer.ring_address);
  store(&bytes[key_at], offer.ring_key);
  store(&bytes[max_transfer_at], offer.max_transfer);
  std::ranges::copy(handshake.token, &bytes[token_at]);
  return bytes;
}

std::optional<Handshake> decode_handshake(Bytes bytes) {
  if (bytes.size() < flags_at || load<std::uint32_t>(bytes.data()) != magic) return std::nullopt;
  Handshake handshake{.version = load<std::uint16_t>(&bytes[version_at])};
  if (handshake.version != handshake_version) return handshake;
  if (bytes.size() < sizeof(HandshakeBytes)) return std::nullopt;
  const unsigned flags = load<std::uint16_t>(&bytes[flags_at]);
  handshake.offer = {.ring_address = load<std::uint64_t>(&bytes[address_at]),
                     .ring_key = load<std::uint32_t>(&bytes[key_at]),
                     .max_transfer = load<std::uint32_t>(&bytes[max_transfer_at]),
                     .has_immediates = (flags & immediates_flag) != 0,
                     .has_atomics = (flags & atomics_flag) != 0};
  std::ranges::copy(bytes.subspan(token_at, sizeof(Token)), handshake.token.begin());
  return handshake;
}

}  // namespace rdmalib::verbs
