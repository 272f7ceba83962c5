// The private data of an rdma_cm event.

#include "rdmalib/transport/verbs/handshake.hpp"
#include "tests/fuzz/fuzz.hpp"

int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  using namespace rdmalib::verbs;
  const auto heard = decode_handshake(std::as_bytes(std::span(data, size)));
  if (!heard) return 0;
  const HandshakeBytes said = encode(*heard);
  const auto again = decode_handshake(said);
  rfaas::fuzz::require(again && encode(*again) == said, "what was heard can be said again");
  rfaas::fuzz::require(heard->version == handshake_version || heard->token == rdmalib::Token{},
                       "nothing of another version is read but its number");
  return 0;
}
