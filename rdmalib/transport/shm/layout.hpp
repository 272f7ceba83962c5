#pragma once

#include <array>
#include <atomic>

#include "rdmalib/transport/checks.hpp"

/// What two processes share. The reader loads each word once, and checks it before using it.
namespace rdmalib::shm {

using Word = std::atomic<std::uint64_t>;
static_assert(Word::is_always_lock_free && sizeof(Word) == word_size);

inline constexpr std::size_t cache_line = 64;

/// A slot's stamp is the number of its message, counted from 1, above the message's size. Numbers
/// wrap with the word, so stamps are compared by their difference. Between the two, the first
/// message of a batch says how many follow, so that the reader can fetch their lines all at once.
inline constexpr std::uint64_t one_follower = 1 << 16;
constexpr std::uint64_t make_stamp(std::uint64_t number, std::size_t size) {
  return number * ring_slots * one_follower + size;
}
static_assert(max_message_size < one_follower);

/// A small message lies beside its stamp. A stream of those then touches two pages, not one for
/// each slot. Processors fetch lines in pairs, so a slot has a pair to itself.
struct alignas(2 * cache_line) Slot {
  Word stamp;
  std::array<std::byte, 2 * cache_line - word_size> message;
};

/// Where a slot's message lies if it is larger.
struct alignas(cache_line) Overflow {
  std::uint64_t padding;
  std::array<std::byte, max_message_size> message;
};
static_assert(sizeof(Overflow) / cache_line % 2 == 1,
              "an odd stride puts the messages' first lines into different cache sets");

/// One direction of a connection. The receiver makes it and the sender writes it.
struct Ring {
  /// How often the sender has armed. Whoever has a message for it rings once for each value.
  alignas(2 * cache_line) Word armings;
  /// Twice the number of offers on the socket so far, plus closed_flag.
  Word news;
  std::array<Slot, ring_slots> slots;
  std::array<Overflow, ring_slots> overflow;

  /// Where a message of this size lies in the slot with this index.
  std::byte* message(std::size_t index, std::size_t size) {
    return size <= sizeof(Slot::message) ? slots[index].message.data()
                                         : overflow[index].message.data();
  }
};
inline constexpr std::uint64_t closed_flag = 1;
inline constexpr std::uint64_t one_offer = 2;

/// Two mappings for each stay well below the kernel's default limit of 65,530.
inline constexpr std::size_t max_regions = 16384;

/// Which of a domain's keys hold. Its peers can only read it.
struct KeyTable {
  alignas(2 * cache_line) Word revocations;
  alignas(2 * cache_line) std::array<Word, max_regions> keys;
};

/// A packet on the socket that comes with a region's file: key, address, size and access.
using Offer = std::array<std::byte, 4 * word_size>;
Offer encode_offer(const RegionGrant& grant);

/// Throws TransportError unless `packet` is an offer.
RegionGrant decode_offer(base::Bytes packet);

}  // namespace rdmalib::shm
