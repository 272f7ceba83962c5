#include "rdmalib/transport/shm/layout.hpp"

#include <fmt/core.h>

#include "rdmalib/transport/socket/keyed_domain.hpp"
#include "rdmalib/transport/socket/socket_connection.hpp"

namespace rdmalib::shm {
namespace {

constexpr std::size_t address_at = 8;
constexpr std::size_t size_at = 16;
constexpr std::size_t access_at = 24;

}  // namespace

Offer encode_offer(const RegionGrant& grant) {
  Offer offer{};
  base::store(offer.data(), grant.start.key);
  base::store(&offer[address_at], grant.start.address);
  base::store(&offer[size_at], grant.size);
  base::store(&offer[access_at], grant.access);
  return offer;
}

RegionGrant decode_offer(base::Bytes packet) {
  if (packet.size() != sizeof(Offer)) {
    throw_protocol_error(fmt::format("sent an offer of {} bytes", packet.size()));
  }
  const RegionGrant grant{
      {base::load<std::uint64_t>(&packet[address_at]), base::load<std::uint64_t>(packet.data())},
      base::load<std::uint64_t>(&packet[size_at]),
      base::load<Access>(&packet[access_at])};
  if (grant.start.key < key_indexes || index_of(grant.start.key) >= max_regions ||
      grant.start.address % word_size != 0 || grant.size == 0) {
    throw_protocol_error(fmt::format("offered {} bytes at {:#x} with key {:#x}", grant.size,
                                     grant.start.address, grant.start.key));
  }
  return grant;
}

}  // namespace rdmalib::shm
