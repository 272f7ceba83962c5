// What a peer sends to a transport, or writes into the memory that they share.

#include <sys/mman.h>

#include "rdmalib/transport/fabric/side_channel.hpp"
#include "rdmalib/transport/socket/hello.hpp"
#include "rdmalib/transport/tcp/inbox.hpp"
#include "rdmalib/transport/verbs/handshake.hpp"
#include "tests/fuzz/decoders.hpp"
#include "tests/fuzz/shm_pair.hpp"

namespace rfaas::fuzz {
namespace {

using namespace rdmalib;

bool socket_hello(base::Bytes input) {
  Token token;
  token.fill(std::byte{'t'});
  Hello hello{};
  std::ranges::copy(take(input, hello.size()), hello.begin());
  const HelloAnswer verdict = judge(hello, token);
  require((verdict == HelloAnswer::Welcome) == (hello == make_hello(token)),
          "one hello alone gets in");
  require(verdict != HelloAnswer::WrongVersion ||
              std::ranges::equal(base::Bytes(hello).last(token.size()), token),
          "only who has the token learns of the version");
  return verdict == HelloAnswer::Welcome;
}

bool pair_address(base::Bytes input) {
  verbs::IntroductionBytes bytes{};
  std::ranges::copy(take(input, bytes.size()), bytes.begin());
  const auto introduction = verbs::decode_introduction(bytes);
  if (!introduction) return false;
  bytes = encode_introduction(*introduction);
  require(encode_introduction(verbs::decode_introduction(bytes).value()) == bytes,
          "it survives a round trip");
  return true;
}

bool private_data(base::Bytes input) {
  const std::optional<verbs::Handshake> handshake = verbs::decode_handshake(input);
  if (!handshake) return false;
  const verbs::HandshakeBytes bytes = encode(*handshake);
  require(encode(verbs::decode_handshake(bytes).value()) == bytes, "it survives a round trip");
  if (handshake->version != verbs::handshake_version) return false;
  require(std::ranges::equal(base::Bytes(bytes).subspan(8), input.subspan(8, bytes.size() - 8)),
          "the ring and the token are the peer's");
  return true;
}

bool shm_offer(base::Bytes input) {
  try {
    const rdmalib::RegionGrant grant = shm::decode_offer(input);
    require(index_of(grant.start.key) < shm::max_regions, "a key lies in the table of keys");
    require(std::ranges::equal(base::Bytes(shm::encode_offer(grant)).first(25), input.first(25)),
            "an offer survives a round trip");
    require(!grant.covers({grant.start.address + 1, grant.start.key}, grant.size, grant.access),
            "a grant ends where it says");
    return true;
  } catch (const TransportError& error) {
    require(error.cause() == TransportError::Cause::Protocol, "nonsense is named so");
    return false;
  }
}

/// The words of a ring: its armings, its news, and then the stamps of its slots, round and round.
bool shm_ring(base::Bytes input) {
  const ShmPair pair;
  const base::Mapping shared = base::Mapping::shared(pair.near_end.ring_file.get(),
                                                     sizeof(shm::Ring), PROT_READ | PROT_WRITE);
  auto& ring = *reinterpret_cast<shm::Ring*>(shared.data());
  ring.armings = take_number<std::uint64_t>(input);
  ring.news = take_number<std::uint64_t>(input);
  std::size_t messages = 0;
  try {
    for (; !input.empty(); ++messages) {
      ring.slots[messages % ring_slots].stamp = take_number<std::uint64_t>(input);
      const base::Bytes message = pair.near->poll();
      if (message.empty()) break;
      require(message.size() >= head_size && message.size() <= max_message_size,
              "a message has a head, and fits its slot");
      pair.near->send(Head{}, {});
    }
  } catch (const TransportError&) {
    // The messages before the bad one count.
  }
  return messages > 0;
}

struct alignas(4096) Page {
  std::array<std::byte, 4096> bytes{};
};

/// All that a stream has done to the end that received it.
struct Effects {
  std::vector<std::vector<std::byte>> messages;
  std::vector<std::byte> memory;
  std::vector<std::byte> fetched = std::vector<std::byte>(24);
  std::uint64_t bytes_answered = 0;
  bool refused = false;

  bool operator==(const Effects&) const = default;
};

void feed(tcp::Inbox& inbox, base::Bytes stream, std::size_t read_size) {
  while (!stream.empty()) {
    base::Bytes read = stream.first(std::min(read_size, stream.size()));
    std::size_t size = 0;
    {
      const tcp::Inbox::Room room = inbox.room();
      for (const base::MutableBytes space : {room.direct, room.staging}) {
        const base::Bytes part = take(read, space.size());
        std::ranges::copy(part, space.begin());
        size += part.size();
      }
    }
    require(size > 0, "there is always room");
    inbox.received(size);
    stream = stream.subspan(size);
  }
}

/// The receiver has exposed a writable and then a read-only page, and waits for a read's reply.
Effects receive(base::Bytes stream, std::size_t read_size) {
  Effects effects;
  const auto domain = std::make_shared<KeyedDomain>();
  const auto writable = std::make_unique<Page>();
  const auto read_only = std::make_unique<Page>();
  constexpr Access everything = Access::RemoteRead | Access::RemoteWrite | Access::RemoteAtomic;
  const auto first = domain->register_memory({writable->bytes, everything});
  const auto second = domain->register_memory({read_only->bytes, Access::RemoteRead});

  tcp::Outbox outbox;
  tcp::Inbox inbox(outbox);
  inbox.expose(domain->registration_of(*first));
  inbox.expose(domain->registration_of(*second));
  const std::array pieces{Piece{effects.fetched.data(), 8}, Piece{&effects.fetched[8], 16}};
  inbox.expect_reply(pieces, effects.fetched.size());
  try {
    feed(inbox, stream, read_size);
  } catch (const TransportError&) {
    effects.refused = true;
  }

  require(read_only->bytes == Page().bytes, "read-only memory stays as it is");
  while (inbox.has_message()) {
    const base::Bytes message = inbox.take_message();
    effects.messages.emplace_back(message.begin(), message.end());
  }
  require(effects.messages.size() <= ring_slots, "a peer gets no more than its credit");
  effects.memory.assign(writable->bytes.begin(), writable->bytes.end());
  effects.bytes_answered = outbox.bytes_added();
  return effects;
}

/// The size of each read less 1, and then the stream.
bool tcp_stream(base::Bytes input) {
  const std::size_t read_size = take_number<std::uint8_t>(input) + 1U;
  const Effects effects = receive(input, read_size);
  require(effects == receive(input, input.size()),
          "how a stream is cut into reads does not matter");
  return !effects.refused && !effects.messages.empty() && effects.bytes_answered > 0;
}

/// The size of each read less 1, and then a fabric connection's side channel.
bool fabric_records(base::Bytes input) {
  const std::size_t read_size = take_number<std::uint8_t>(input) + 1U;
  const auto hear = [&](std::size_t step) {
    rdmalib::fabric::PeerRecords peer;
    std::optional<std::uint64_t> address;
    try {
      for (std::size_t at = 0; at < input.size(); at += step) {
        peer.take(input.subspan(at, std::min(step, input.size() - at)));
      }
      address = peer.translate({4100, 1}, 8, Access::RemoteWrite).address;
    } catch (const TransportError&) {
      // No address, then.
    }
    return std::pair(address, peer.messages_before_goodbye);
  };
  const auto heard = hear(read_size);
  require(heard == hear(input.size()), "how a stream is cut into reads does not matter");
  return heard.first && heard.second;
}

}  // namespace

std::vector<Decoder> transport_decoders() {
  return {{"transports", "socket_hello", socket_hello},
          {"transports", "private_data", private_data},
          {"transports", "shm_offer", shm_offer},
          {"transports", "shm_ring", shm_ring},
          {"transports", "tcp_stream", tcp_stream},
          {"transports", "fabric_records", fabric_records},
          {"transports", "pair_address", pair_address}};
}

}  // namespace rfaas::fuzz
