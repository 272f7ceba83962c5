#include "rdmalib/transport/checks.hpp"

#include <fmt/core.h>

namespace rdmalib {

void throw_bad_piece_count(std::size_t count) {
  throw std::invalid_argument(
      fmt::format("an operation takes at most {} pieces, not {}", max_pieces, count));
}

void throw_bad_message_size(std::size_t size) {
  throw std::invalid_argument(fmt::format("a message with its head is {} to {} bytes long, not {}",
                                          head_size, max_message_size, size));
}

void throw_piece_denied(const Piece& piece, Access wanted) {
  throw TransportError(
      TransportError::Cause::AccessDenied,
      fmt::format("a local piece of {} bytes lies outside its region, or the region lacks {}",
                  piece.size, wanted == Access::LocalRead ? "LocalRead" : "LocalWrite"));
}

void throw_access_denied(RemoteAddress start, std::uint64_t size) {
  throw TransportError(
      TransportError::Cause::AccessDenied,
      fmt::format("the peer denies access to {} bytes at {:#x} with key {:#x}: the key is stale, "
                  "the range is outside the region or misaligned, or an access flag is missing",
                  size, start.address, start.key));
}

void check_word(const Piece& before) {
  if (before.size != word_size) {
    throw std::invalid_argument(
        fmt::format("an atomic operation returns {} bytes, not {}", word_size, before.size));
  }
  checked_size({&before, 1}, Access::LocalWrite);
}

}  // namespace rdmalib
