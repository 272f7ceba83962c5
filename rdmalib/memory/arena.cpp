#include "rdmalib/memory/arena.hpp"

#include "rdmalib/memory/sizing.hpp"

namespace rdmalib::detail {

std::byte* Arena::allocate_anywhere(const AllocationRequest& request) {
  for (const auto& [start, listed] : segments_) space_.set_avoided(start, false);
  return allocate(request);
}

std::byte* Arena::add_and_allocate(Segments& made, const AllocationRequest& request) {
  base::MutableBytes usable = made.begin()->second.segment().bytes();
  // The space left behind a large block would be the best fit for a small one, whose use would then
  // pin the whole segment.
  const std::size_t needed = request.size_anywhere();
  if (needed > smallest_step && usable.size() == base::round_up(needed, base::page_size())) {
    usable = usable.first(needed);
  }
  add(made, usable);
  return payload_of(space_.take_from(usable.data(), request), request);
}

void Arena::add(Segments& made, base::MutableBytes usable) {
  space_.add(usable);
  segments_.merge(made);
  refused_lately_ = false;
}

void Arena::release_empty(Segments& released, bool keep_initial) noexcept {
  for (auto next = segments_.begin(); next != segments_.end();) {
    const auto entry = next++;
    if (keep_initial && entry->second.initial() && !space_.avoids(entry->first)) continue;
    if (space_.remove_if_free(entry->first)) released.insert(segments_.extract(entry));
  }
}

/// Blocks in a segment that is too large to pin are of no use, while a small new one might serve.
void Arena::avoid_refused_segments() noexcept {
  refusals_seen_ = Segment::refusals();
  for (const auto& [start, listed] : segments_) {
    Segment& segment = listed.segment();
    if (segment.take_refusal() && segment.bytes().size() > smallest_step) {
      space_.set_avoided(start, true);
      refused_lately_ = true;
    }
  }
}

}  // namespace rdmalib::detail
