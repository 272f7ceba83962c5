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
  std::byte* allocate(const AllocationRequest& request) {
    if (refusals_seen_ != Segment::refusals()) [[unlikely]]
      avoid_refused_segments();
    std::byte* block = space_.take_cached(request);
    if (block == nullptr) block = space_.take(request);
    return block != nullptr ? payload_of(block, request) : nullptr;
  }

  /// The same, even from a segment that could not be pinned.
  std::byte* allocate_anywhere(const AllocationRequest& request);

  /// Takes the one segment in `made`, which was made for this request, and allocates from it.
  std::byte* add_and_allocate(Segments& made, const AllocationRequest& request);

  void deallocate(std::byte* payload, std::size_t size) noexcept {
    const std::size_t header = headers_ != 0 ? segment_of(payload).forget_header(payload) : 0;
    if (header != 0) --headers_;
    space_.give(payload - base::round_up(header, granule), block_size(size, header));
  }

  /// Takes the one segment in `made`, of which only `usable` will be handed out.
  void add(Segments& made, base::MutableBytes usable);

  /// Moves the empty segments to `released`.
  void release_empty(Segments& released, bool keep_initial) noexcept;

  /// Whether a segment could not be pinned since one was last added.
  [[nodiscard]] bool refused_lately() const { return refused_lately_; }

 private:
  void avoid_refused_segments() noexcept;

  [[nodiscard]] Segment& segment_of(const std::byte* inside) const {
    return std::prev(segments_.upper_bound(inside))->second.segment();
  }

  std::byte* payload_of(std::byte* block, const AllocationRequest& request) noexcept {
    std::byte* payload = block + request.room();
    if (request.header_size() != 0) {
      segment_of(payload).note_header(payload, request.header_size());
      ++headers_;
    }
    return payload;
  }

  Access access_;
  bool refused_lately_ = false;
  unsigned refusals_seen_ = 0;
  std::size_t headers_ = 0;  // How many live blocks have header room.
  FreeSpace space_;
  Segments segments_;
};

}  // namespace rdmalib::detail
