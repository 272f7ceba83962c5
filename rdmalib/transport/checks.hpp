#pragma once

#include <span>

#include "rdmalib/transport/connection.hpp"

/// Checks of what an operation is given. A mistake in the call itself throws std::invalid_argument;
/// an access that the memory does not allow throws TransportError.
namespace rdmalib {

inline constexpr std::size_t max_message_size = head_size + max_body_size;
inline constexpr std::size_t word_size = sizeof(std::uint64_t);

[[noreturn]] void throw_bad_piece_count(std::size_t count);
[[noreturn]] void throw_bad_message_size(std::size_t size);
[[noreturn]] void throw_piece_denied(const Piece& piece, Access wanted);
[[noreturn]] void throw_access_denied(RemoteAddress start, std::uint64_t size);

constexpr bool peers_may_change(Access access) {
  return allows(access, Access::RemoteWrite) || allows(access, Access::RemoteAtomic);
}

inline bool permits(const Memory& memory, const Piece& piece, Access wanted) {
  const bool writable = peers_may_change(memory.access);
  const auto offset = base::address_of(piece.data) - base::address_of(memory.bytes.data());
  return allows(writable ? memory.access | Access::LocalWrite : memory.access, wanted) &&
         base::fits(offset, piece.size, memory.bytes.size());
}

/// The total size of the pieces, each of which must lie in its region and allow `wanted`.
inline std::size_t checked_size(std::span<const Piece> pieces, Access wanted) {
  if (pieces.size() > max_pieces) throw_bad_piece_count(pieces.size());
  std::size_t total = 0;
  for (const Piece& piece : pieces) {
    if (piece.size == 0) continue;
    if (piece.region != nullptr && !permits(piece.region->memory(), piece, wanted)) {
      throw_piece_denied(piece, wanted);
    }
    total += piece.size;
  }
  return total;
}

inline void check_message_size(std::size_t size) {
  if (size < head_size || size > max_message_size) throw_bad_message_size(size);
}

/// Checks the piece that takes an atomic operation's result.
void check_word(const Piece& before);

/// Copies the pieces to `to`, one after another.
inline void gather(std::byte* to, std::span<const Piece> pieces) {
  for (const Piece& piece : pieces) {
    base::copy_bytes(to, piece.data, piece.size);
    to += piece.size;
  }
}

/// What a peer may do with a region.
struct RegionGrant {
  RemoteAddress start;
  std::uint64_t size = 0;
  Access access{};

  [[nodiscard]] std::uint64_t offset_of(RemoteAddress at) const {
    return at.address - start.address;
  }

  [[nodiscard]] bool covers(RemoteAddress at, std::uint64_t length, Access wanted) const {
    return at.key == start.key && allows(access, wanted) && at.address >= start.address &&
           base::fits(offset_of(at), length, size) &&
           (wanted != Access::RemoteAtomic || at.address % word_size == 0);
  }
};

}  // namespace rdmalib
