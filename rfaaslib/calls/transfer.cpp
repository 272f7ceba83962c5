#include "rfaaslib/calls/transfer.hpp"

#include <array>

#include "rfaas/error.hpp"

namespace rfaas::detail {
namespace {

using rdmalib::Access;
using rdmalib::Bytes;
using rdmalib::Connection;
using rdmalib::max_body_size;
using rdmalib::MutableBytes;
using wire::Range;

/// Many or tiny blocks are packed faster than a device can take them one by one.
bool worth_lending(const Layout& layout) {
  if (layout.size() <= wire::copy_limit) return false;
  const std::size_t blocks = layout.blocks();
  return blocks <= wire::max_ranges && layout.size() / blocks >= wire::copy_limit / 2;
}

}  // namespace

/// A list of ranges as it goes on the wire.
class Transfer::Ranges {  // NOLINT(cppcoreguidelines-pro-type-member-init): written before read.
 public:
  void add(const Range& range) { range.write(&list_[count_++ * Range::wire_size]); }
  void clear() { count_ = 0; }
  [[nodiscard]] std::uint16_t count() const { return count_; }
  [[nodiscard]] Range first() const { return Range::read(list_.data()); }

  MutableBytes from(std::size_t index) {
    if (index >= count_) return {};
    return std::span(list_).first(count_ * Range::wire_size).subspan(index * Range::wire_size);
  }

 private:
  std::array<std::byte, wire::max_ranges * Range::wire_size> list_;
  std::uint16_t count_ = 0;
};

void Transfer::stage_input(const rdmalib::MemoryPool& pool) {
  Staging copy(pool, input.size());
  input.pack(copy.data());
  staged_input_ = std::move(copy);
  input.assign(MutableBytes(staged_input_));
}

const rdmalib::Region* Transfer::hold(Bytes block, Access access, Connection& connection) {
  std::shared_ptr<rdmalib::Area> area = rdmalib::find_area(block, access);
  const rdmalib::Region* region = area ? area->region_in(connection.domain()) : nullptr;
  if (region != nullptr) areas_.push_back(std::move(area));
  return region;
}

bool Transfer::lend(Bytes block, Access access, Connection& connection, Ranges& ranges) {
  const rdmalib::Region* region = hold(block, access, connection);
  if (region == nullptr) return false;
  rdmalib::RemoteAddress start = connection.expose(*region);
  start.address += static_cast<std::uint64_t>(block.data() - region->memory().bytes.data());
  ranges.add({start, block.size()});
  return true;
}

bool Transfer::lend(const Layout& layout, Access access, Connection& connection, Ranges& ranges) {
  const bool lent = worth_lending(layout) && layout.for_each_block([&](Bytes block) {
    return lend(block, access, connection, ranges);
  });
  if (!lent) ranges.clear();
  return lent;
}

void Transfer::lend_staged(Staging& staged, Access access, Connection& connection,
                           const rdmalib::MemoryPool& pool, Ranges& ranges) {
  bool lent = false;
  try {
    lent = lend(Bytes(staged), access, connection, ranges);
  } catch (const rdmalib::OutOfMemory&) {
    // The block may lie in a segment too large to pin. The pool now passes that one over.
    if (&staged == &staged_input_) {
      stage_input(pool);
    } else {
      staged = Staging(pool, staged.size());
    }
    lent = lend(Bytes(staged), access, connection, ranges);
  }
  if (!lent) throw Error(ErrorCode::SystemError, "the transport cannot use the client's own pool");
}

[[gnu::noinline]] void Transfer::send_large(wire::Request& request, Connection& connection,
                                            const rdmalib::MemoryPool& pool) {
  Ranges to;
  if (!lend(output, Access::RemoteWrite, connection, to) && output.size() > max_body_size) {
    staged_output_ = Staging(pool, output.size());
    lend_staged(staged_output_, Access::RemoteWrite, connection, pool, to);
  }
  output_lent_ = to.count() > 0;
  if (output_lent_) request.output = to.first().start;
  request.output_ranges = to.count();
  const MutableBytes output_list = to.from(1);

  // A slot is the quicker way over a network, and no copy at all the quicker one on this host.
  Ranges from;
  const bool fits = input.size() <= max_body_size - output_list.size();
  if (staged_input_.empty() && (!fits || connection.traits().shares_memory)) {
    lend(input, Access::RemoteRead, connection, from);
  }
  if (!fits && from.count() == 0) {
    if (staged_input_.empty()) stage_input(pool);
    lend_staged(staged_input_, Access::RemoteRead, connection, pool, from);
  }
  request.input_ranges = from.count();

  rdmalib::Head head;
  request.write(head.data());
  if (from.count() == 0 && send_borrowed(head, output_list, connection)) return;

  const bool packed = from.count() == 0 && !input.contiguous();
  const Bytes payload = from.count() > 0 ? from.from(0) : input.bytes();
  if (!packed && output_list.empty()) {
    connection.send(head, payload);
    return;
  }
  std::array<std::byte, max_body_size> body;
  if (packed) {
    input.pack(body.data());
  } else {
    rdmalib::copy_bytes(body.data(), payload.data(), payload.size());
  }
  rdmalib::copy_bytes(body.data() + payload.size(), output_list.data(), output_list.size());
  connection.send(head, Bytes(body).first(payload.size() + output_list.size()));
}

/// Lets the device read the input where it lies, if it is all registered.
bool Transfer::send_borrowed(const rdmalib::Head& head, MutableBytes list, Connection& connection) {
  if (!connection.traits().needs_local_regions || !worth_lending(input)) return false;
  std::array<rdmalib::Piece, wire::max_ranges + 2> pieces;
  std::size_t end = 1;
  const bool registered = input.for_each_block([&](MutableBytes block) {
    pieces[end] = {block.data(), block.size(), hold(block, Access::LocalRead, connection)};
    return pieces[end++].region != nullptr;
  });
  if (!registered) return false;

  header_claimed_ = end == 2 && areas_.back()->claim_header(pieces[1].data, head.size());
  if (header_claimed_) {
    pieces[1].data -= head.size();
    pieces[1].size += head.size();
    std::memcpy(pieces[1].data, head.data(), head.size());
  } else {
    pieces[0] = {const_cast<std::byte*>(head.data()), head.size(), nullptr};
  }
  if (!list.empty()) pieces[end++] = {list.data(), list.size(), nullptr};
  ticket_ = connection.send(std::span(pieces).first(end).subspan(header_claimed_ ? 1 : 0));
  return true;
}

[[gnu::noinline]] bool Transfer::accept_placed(std::size_t size) const {
  if (!staged_output_.empty()) output.unpack(Bytes(staged_output_).first(size));
  return output_lent_;
}

[[gnu::noinline]] void Transfer::recall() {
  if (header_claimed_) areas_.back()->release_header(input.bytes().data());
  header_claimed_ = false;
  output_lent_ = false;
  ticket_ = {};
  areas_.clear();
  staged_output_ = {};
}

[[gnu::noinline]] void Transfer::let_go() {
  recall();
  staged_input_ = {};
}

}  // namespace rfaas::detail
