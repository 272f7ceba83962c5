#include "rfaaslib/calls/payload.hpp"

#include <algorithm>

#include "rdmalib/out_of_memory.hpp"
#include "rfaas/error.hpp"

namespace rfaas::detail {
namespace {

using base::Bytes;
using base::MutableBytes;
using rdmalib::Access;
using rdmalib::Domain;
using rdmalib::max_body_size;

/// Many or tiny blocks are packed faster than a device can take them one by one.
bool worth_lending(const Layout& layout) {
  if (layout.size() <= wire::copy_limit) return false;
  const std::size_t blocks = layout.blocks();
  return blocks <= wire::max_ranges && layout.size() / blocks >= wire::copy_limit / 2;
}

bool add_area(Payload::Side& side, Bytes block, Access access) {
  side.areas.push_back(rdmalib::find_area(block, access));
  if (!side.areas.back()) side.areas.clear();
  return !side.areas.empty();
}

bool find_areas(Payload::Side& side, const Layout& layout, Access access) {
  side.areas.clear();
  return worth_lending(layout) &&
         layout.for_each_block([&](Bytes block) { return add_area(side, block, access); });
}

std::size_t unregistered_bytes(const Payload::Side& side, const Domain& domain) {
  std::size_t bytes = 0;
  for (const auto& area : side.areas) {
    if (!area->known_region_in(domain)) bytes += area->memory().bytes.size();
  }
  return bytes;
}

}  // namespace

bool Payload::examine(bool may_run_again) {
  if (!storage_) {
    storage_ = std::make_unique<Large>();
    storage_->input.areas.reserve(2);
    storage_->output.areas.reserve(2);
  }
  active_ = storage_.get();
  active_->interrupted.store(false, std::memory_order_relaxed);
  find_areas(active_->output, output, Access::RemoteWrite);
  if (input.temporary() ||
      ((input.size() > wire::copy_limit || may_run_again) && input.may_overlap(output))) {
    return true;
  }
  active_->input_is_readable = find_areas(active_->input, input, Access::RemoteRead);
  if (!active_->input_is_readable && input.size() <= max_body_size) {
    find_areas(active_->input, input, Access::LocalRead);
  }
  return false;
}

bool Payload::is_lendable(const Side& side, const Domain& domain) {
  return !side.areas.empty() && std::ranges::all_of(side.areas, [&](const auto& area) {
    return area->known_region_in(domain).value_or(nullptr) != nullptr;
  });
}

bool Payload::input_fits_slot(const Domain& domain) const {
  const std::size_t ranges =
      is_lendable(active_->output, domain) ? active_->output.areas.size() : 1;
  return input.size() <= max_body_size - (ranges - 1) * wire::range_size;
}

std::size_t Payload::preparation_size(const Domain& domain) const {
  std::size_t bytes =
      unregistered_bytes(active_->input, domain) + unregistered_bytes(active_->output, domain);
  if (!is_lendable(active_->output, domain) && output.size() > max_body_size)
    bytes += output.size();
  if (!input_fits_slot(domain) &&
      !(active_->input_is_readable && is_lendable(active_->input, domain))) {
    bytes += input.size();
  }
  return bytes;
}

void Payload::stage_input(const rdmalib::MemoryPool& pool) {
  constexpr std::size_t between_looks = std::size_t{1} << 20;
  rdmalib::Buffer<std::byte> copy(pool, input.size());
  std::byte* to = copy.data();
  input.for_each_block([&](Bytes block) {
    for (std::size_t size = 0; !block.empty(); block = block.subspan(size), to += size) {
      if (active_->interrupted.load(std::memory_order_relaxed)) return false;
      size = std::min(block.size(), between_looks);
      base::copy_bytes(to, block.data(), size);
    }
    return true;
  });
  active_->input.staged = std::move(copy);
  input.assign(MutableBytes(active_->input.staged));
  active_->input_is_readable = find_areas(active_->input, input, Access::RemoteRead);
}

void Payload::stage_output(const rdmalib::MemoryPool& pool) {
  Side& side = active_->output;
  side.staged = rdmalib::Buffer<std::byte>(pool, output.size());
  side.areas.clear();
  add_area(side, side.staged, Access::RemoteWrite);
}

template <class Stage>
void Payload::register_side(Side& side, Stage stage_again) {
  const auto register_all = [&] {
    for (const auto& area : side.areas) area->region_in(*active_->destination);
  };
  try {
    register_all();
  } catch (const rdmalib::OutOfMemory&) {
    if (side.staged.empty()) throw;
    // The block may lie in a segment too large to pin. The pool now passes that one over.
    stage_again();
    register_all();
  }
}

void Payload::prepare(const rdmalib::MemoryPool& pool) {
  const Domain& domain = *active_->destination;
  const auto restage_output = [&] { stage_output(pool); };
  const auto restage_input = [&] { stage_input(pool); };

  register_side(active_->output, restage_output);
  if (!is_lendable(active_->output, domain) && output.size() > max_body_size) {
    stage_output(pool);
    register_side(active_->output, restage_output);
  }
  register_side(active_->input, restage_input);
  if (preparation_size(domain) > 0) {
    stage_input(pool);
    register_side(active_->input, restage_input);
  }
  if (preparation_size(domain) > 0) {
    throw Error(ErrorCode::SystemError, "the transport cannot use the client's own pool");
  }
}

void Payload::finish(std::size_t result_size) {
  Large& large = *std::exchange(active_, nullptr);
  if (std::exchange(large.placed, false) && !large.output.staged.empty()) {
    output.unpack(Bytes(large.output.staged).first(result_size));
  }
  for (Side* side : {&large.input, &large.output}) {
    side->areas.clear();
    if (side->staged.data() != nullptr) side->staged = {};
  }
  large.destination = {};
}

}  // namespace rfaas::detail
