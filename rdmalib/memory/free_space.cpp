#include "rdmalib/memory/free_space.hpp"

#include <algorithm>
#include <iterator>

namespace rdmalib {

void FreeSpace::add(base::MutableBytes range) {
  if (unused_records() == 0) add_records(1);
  ranges_.emplace(range.data(), Range{.size = range.size()});
  link(range.data(), range.size());
}

bool FreeSpace::remove_if_free(const std::byte* range) noexcept {
  merge_cached();
  const auto hole = by_address_.find(base::address_of(range));
  if (hole == by_address_.end() || hole->size != ranges_.find(range)->second.size) return false;
  set_avoided(range, false);
  unlink(*hole);
  ranges_.erase(range);
  return true;
}

void FreeSpace::set_avoided(const std::byte* range, bool avoided) noexcept {
  Range& known = ranges_.find(range)->second;
  if (known.avoided == avoided) return;
  merge_cached();
  const auto end = by_address_.lower_bound(base::address_of(range) + known.size);
  for (auto hole = by_address_.lower_bound(base::address_of(range)); hole != end; ++hole) {
    if (avoided) {
      by_size_.erase(by_size_.iterator_to(*hole));
    } else {
      by_size_.insert(*hole);
    }
  }
  known.avoided = avoided;
  avoided_ranges_ = avoided ? avoided_ranges_ + 1 : avoided_ranges_ - 1;
}

std::byte* FreeSpace::take(const AllocationRequest& request) {
  if (std::byte* block = take_cached(request)) return block;
  reserve_for_carving();
  Hole* hole = best_fit(request);
  if (hole == nullptr) {
    merge_cached();
    hole = best_fit(request);
  }
  return hole != nullptr ? carve(*hole, request) : nullptr;
}

std::byte* FreeSpace::take_from(const std::byte* range, const AllocationRequest& request) {
  reserve_for_carving();
  return carve(*by_address_.find(base::address_of(range)), request);
}

std::size_t FreeSpace::unused_records() const {
  return record_count_ - by_address_.size() - cached_ - taken_blocks_;
}

void FreeSpace::add_records(std::size_t count) {
  for (Hole& record : records_.emplace_front(count)) spare_.push(record);
  record_count_ += count;
}

/// Carving turns one record into as many as three: the block's, and a hole on either side.
void FreeSpace::reserve_for_carving() {
  constexpr std::size_t needed = 2;
  constexpr std::size_t first_batch = 256;
  // Free lists alone must not make the records grow, or a stream of varied sizes would allocate.
  if (unused_records() < needed && cached_ > record_count_ / 2) merge_cached();
  if (unused_records() < needed) add_records(std::max(record_count_, first_batch));
}

FreeSpace::Hole* FreeSpace::best_fit(const AllocationRequest& request) {
  auto hole = by_size_.lower_bound({request.size(), 0});
  if (hole != by_size_.end() &&
      !base::fits(request.gap_at(hole->start), request.size(), hole->size)) {
    // Trying each hole in between could take linear time.
    hole = by_size_.lower_bound({request.size_anywhere(), 0});
  }
  return hole != by_size_.end() ? &*hole : nullptr;
}

std::byte* FreeSpace::carve(Hole& hole, const AllocationRequest& request) {
  std::byte* start = hole.start;
  const std::size_t gap = request.gap_at(start);
  const std::size_t rest = hole.size - gap - request.size();
  unlink(hole);
  if (gap != 0) link(start, gap);
  if (rest != 0) link(start + gap + request.size(), rest);
  count_taken(request.size());
  return start + gap;
}

void FreeSpace::link(std::byte* start, std::size_t size) noexcept {
  Hole& hole = spare_.pop();
  hole.start = start;
  hole.size = size;
  by_address_.insert(hole);
  if (!avoids(start)) by_size_.insert(hole);
}

void FreeSpace::unlink(Hole& hole) noexcept {
  by_address_.erase(by_address_.iterator_to(hole));
  if (!avoids(hole.start)) by_size_.erase(by_size_.iterator_to(hole));
  spare_.push(hole);
}

void FreeSpace::merge(Hole& hole) noexcept {
  std::byte* start = hole.start;
  std::byte* end = start + hole.size;
  spare_.push(hole);

  const auto after = by_address_.lower_bound(base::address_of(start));
  if (after != by_address_.begin()) {
    Hole& before = *std::prev(after);
    if (before.start + before.size == start && !ranges_.contains(start)) {
      start = before.start;
      unlink(before);
    }
  }
  if (after != by_address_.end() && after->start == end && !ranges_.contains(end)) {
    end += after->size;
    unlink(*after);
  }
  link(start, static_cast<std::size_t>(end - start));
}

void FreeSpace::merge_cached() noexcept {
  if (cached_ == 0) return;
  for (Stack& free_list : free_lists_) {
    while (!free_list.empty()) merge(free_list.pop());
  }
  cached_ = 0;
}

}  // namespace rdmalib
