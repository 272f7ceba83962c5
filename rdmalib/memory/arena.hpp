#pragma once

#include <iterator>
#include <map>
#include <memory>
#include <utility>

#include "rdmalib/memory/free_space.hpp"
#include "rdmalib/memory/listing.hpp"
#include "rdmalib/memory/segment.hpp"

namespace rdmalib::detail {

/// A segment that find_area can find.
class ListedSegment {
 public:
  ListedSegment(const std::shared_ptr<Segment>& segment, bool initial)
      : listing_(segment, Listing::Kind::Segment), segment_(segment.get()), initial_(initial) {}

  [[nodiscard]] Segment& segment() const { return *segment_; }

  /// Whether it is the one that the pool began with.
  [[nodiscard]] bool initial() const { return initial_; }

 private:
  Listing listing_;
  Segment* segment_;
  bool initial_;
};

/// By address. Entries move between maps, so that the slow work of making and destroying them is
/// done while no lock is held.
using Segments = std::map<const std::byte*, ListedSegment>;

/// The segments of a pool that have one access, and the blocks in them. Not thread-safe.
class Arena {
 public:
  explicit Arena(Access access) : access_(access) {}

  [[nodiscard]] Access access() const { return access_; }
  [[nodiscard]] const Segments& segments() const { return segments_; }
  [[nodiscard]] const FreeSpace& space() const { return space_; }

  /// The payload of a new block, or null if no segment has room.
  std::byte* allocate(const Request& request) {
    std::byte* block = space_.take(request);
    return block != nullptr ? payload_of(block, request) : nullptr;
  }

  /// The same if a block of this size was freed lately.
  std::byte* allocate_shelved(const Request& request) noexcept {
    std::byte* block = space_.take_shelved(request);
    return block != nullptr ? payload_of(block, request) : nullptr;
  }

  /// The same from a segment that has just been added for it.
  std::byte* allocate_from(MutableBytes segment, const Request& request) {
    return payload_of(space_.take_from(segment, request), request);
  }

  void deallocate(std::byte* payload, std::size_t size) noexcept {
    const std::size_t header = headers_ != 0 ? segment_of(payload).forget_header(payload) : 0;
    if (header != 0) --headers_;
    space_.give(payload - round_up(header, granule), block_size(size, header));
  }

  /// Takes the one segment in `made`, and returns its bytes.
  MutableBytes add(Segments& made) {
    const MutableBytes bytes = made.begin()->second.segment().bytes();
    space_.add(bytes);
    segments_.merge(made);
    return bytes;
  }

  /// Moves the empty segments to `released`.
  void release_empty(Segments& released, bool keep_initial) noexcept {
    for (auto next = segments_.begin(); next != segments_.end();) {
      const auto entry = next++;
      if (keep_initial && entry->second.initial()) continue;
      if (space_.remove_if_free(entry->second.segment().bytes())) {
        released.insert(segments_.extract(entry));
      }
    }
  }

 private:
  [[nodiscard]] Segment& segment_of(const std::byte* inside) const {
    return std::prev(segments_.upper_bound(inside))->second.segment();
  }

  std::byte* payload_of(std::byte* block, const Request& request) noexcept {
    std::byte* payload = block + request.room();
    if (request.header_size() != 0) {
      segment_of(payload).note_header(payload, request.header_size());
      ++headers_;
    }
    return payload;
  }

  Access access_;
  std::size_t headers_ = 0;  // How many live blocks have header room.
  FreeSpace space_;
  Segments segments_;
};

}  // namespace rdmalib::detail
