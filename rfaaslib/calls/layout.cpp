#include "rfaaslib/calls/layout.hpp"

#include <algorithm>

#include "common/wire/call.hpp"
#include "rfaas/error.hpp"

namespace rfaas::detail {
namespace {

using base::Bytes;
using base::MutableBytes;

Bytes bounding_range_of(const Extent& extent) {
  return {extent.first, (extent.count - 1) * extent.stride + extent.size};
}

}  // namespace

template <class Byte>
void DataAccess::append(Layout& layout, const Data<Byte>& data) {  // NOLINT(misc-no-recursion)
  if (data.parts_ != nullptr) {
    for (const Data<Byte>& part : std::span(data.parts_, data.count_)) append(layout, part);
  } else {
    layout.add({const_cast<std::byte*>(data.first_), data.size_, data.count_, data.stride_});
  }
}

template <class Byte>
[[gnu::noinline]] void DataAccess::assign_parts(Layout& layout, const Data<Byte>& data) {
  layout.assign(MutableBytes());
  append(layout, data);
  if (layout.parts_.size() == 1 && layout.parts_[0].count == 1) layout.parts_.clear();
}

template void DataAccess::assign_parts(Layout&, const Input&);
template void DataAccess::assign_parts(Layout&, const Output&);

void Layout::add(Extent extent) {
  if (extent.size == 0 || extent.count == 0) return;
  constexpr std::size_t largest = wire::max_size;
  if (extent.count > (largest - size()) / std::max(extent.size, extent.stride)) {
    throw Error(ErrorCode::InvalidArgument, "a strided view is larger than any memory");
  }
  const std::size_t bytes = extent.size * extent.count;
  if (extent.stride == extent.size) extent = {extent.first, bytes, 1, 0};
  whole_ = {extent.first, size() + bytes};
  parts_.push_back(extent);
}

std::size_t Layout::blocks() const {
  std::size_t count = contiguous() ? 1 : 0;
  for (const Extent& part : parts_) count += part.count;
  return count;
}

bool Layout::may_overlap(Bytes bounds) const {
  if (contiguous()) return overlap(whole_, bounds);
  return std::ranges::any_of(parts_,
                             [&](auto& part) { return overlap(bounding_range_of(part), bounds); });
}

[[gnu::noinline]] bool Layout::may_overlap(const Layout& other) const {
  if (other.contiguous()) return may_overlap(other.whole_);
  // Two long lists are both copied anyway, and comparing them would cost their product.
  if (std::min(parts_.size(), other.parts_.size()) > wire::max_ranges) return true;
  return std::ranges::any_of(other.parts_,
                             [&](auto& part) { return may_overlap(bounding_range_of(part)); });
}

void Layout::pack(std::byte* to) const {
  for_each_block([&](MutableBytes block) {
    base::copy_bytes(to, block.data(), block.size());
    to += block.size();
    return true;
  });
}

[[gnu::noinline]] void Layout::unpack_parts(Bytes from) const {
  for_each_block([&](MutableBytes block) {
    const std::size_t size = std::min(block.size(), from.size());
    base::copy_bytes(block.data(), from.data(), size);
    from = from.subspan(size);
    return !from.empty();
  });
}

}  // namespace rfaas::detail
