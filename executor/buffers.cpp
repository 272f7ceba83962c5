#include "executor/buffers.hpp"

#include <poll.h>

#include <algorithm>

#include "base/os/backoff.hpp"
#include "rdmalib/out_of_memory.hpp"

namespace rfaas::executor {
namespace {

using rdmalib::Access;
using wire::Source;

constexpr std::size_t output_padding = std::size_t{1} << 20;

/// However little memory a lease has, calls of about a mebibyte need not map theirs again.
constexpr std::size_t least_allowance = std::size_t{6} << 20;

bool aligned(const std::byte* data, std::size_t alignment) {
  return (base::address_of(data) & (alignment - 1)) == 0;
}

}  // namespace

CallBuffers::CallBuffers(WorkerActivity& activity)
    : activity_(activity), output_(Access::LocalRead, output_padding) {
  reserve_output(0);
  private_output(0);
}

void CallBuffers::attach(rdmalib::Connection& connection, std::size_t allowance) {
  connection_ = &connection;
  allowance_ = std::max(allowance, least_allowance);
  may_offer_ = !connection.traits().shares_memory;
}

std::byte* CallBuffers::written_input() {
  if (!written_region_) {
    throw rdmalib::TransportError(rdmalib::TransportError::Cause::Protocol,
                                  "a request names an input buffer that was never offered");
  }
  return written_.data();
}

std::byte* CallBuffers::fetch_input(const CheckedRequest& request, bool in_place,
                                    std::size_t alignment) {
  const auto parts = request.input();
  if (const Part& part = parts.front(); parts.size() == 1) {
    std::byte* bytes = part.source == Source::Written ? written_input() : part.bytes;
    if (part.source == Source::Range && in_place) {
      bytes = connection_->view(part.start, part.size, Access::RemoteRead);
    }
    if (bytes != nullptr && aligned(bytes, alignment)) return bytes;
  }

  std::byte* const joined = input_.reserve(request.input_size());
  const bool reads = std::ranges::count(parts, Source::Range, &Part::source) > 0;
  rdmalib::Piece piece =
      reads ? input_.piece(request.input_size(), *connection_) : rdmalib::Piece{.data = joined};
  rdmalib::Ticket last{};
  for (const Part& part : parts) {
    piece.size = part.size;
    if (part.source == Source::Range) {
      last = std::max(last, connection_->read({&piece, 1}, part.start));
    } else {
      base::copy_bytes(piece.data, part.bytes != nullptr ? part.bytes : written_input(), part.size);
    }
    piece.data += part.size;
  }
  if (!reads) return joined;
  if (may_offer_ && request.input_size() <= wire::input_buffer_size) offer_input_buffer();
  wait_for(last);
  return joined;
}

std::span<const base::Bytes> CallBuffers::fetch_blocks(const CheckedRequest& request) {
  std::size_t count = 0;
  for (const Part& part : request.input()) {
    if (part.source != Source::Range) break;
    const std::byte* mapped = connection_->view(part.start, part.size, Access::RemoteRead);
    if (mapped == nullptr) break;
    blocks_[count++] = {mapped, part.size};
  }
  if (count == request.input().size()) return std::span(blocks_).first(count);
  blocks_[0] = {fetch_input(request, false, sizeof(wire::ArgumentSize)), request.input_size()};
  return std::span(blocks_).first(1);
}

/// Reading an input takes a round trip, which a client that writes it saves.
void CallBuffers::offer_input_buffer() {
  may_offer_ = false;
  try {
    const base::MutableBytes bytes(written_.reserve(wire::input_buffer_size),
                                   wire::input_buffer_size);
    written_region_ =
        connection_->domain().register_memory({bytes, Access::LocalWrite | Access::RemoteWrite});
    offered_input_ = connection_->expose(*written_region_);
  } catch (const rdmalib::OutOfMemory&) {
    // Inputs go on being read.
  }
}

std::byte* CallBuffers::shared_output(const CheckedRequest& request, std::size_t alignment) {
  if (request.output().size() != 1) return nullptr;
  const Part& range = request.output().front();
  std::byte* bytes = connection_->view(range.start, range.size, Access::RemoteWrite);
  return aligned(bytes, alignment) ? bytes : nullptr;
}

void CallBuffers::reserve_output(std::size_t capacity) {
  wait_for(std::exchange(output_borrowed_, {}));
  ready_for_plain_call_ = false;
  output_.reserve(std::max(capacity, rdmalib::max_body_size));
  activity_.set_guard(output_.guard());
  ready_for_plain_call_ = true;
}

std::byte* CallBuffers::keep(std::size_t size) {
  std::byte* const room = kept_.reserve(size);
  kept_size_ = size;
  return room;
}

void CallBuffers::write(Scratch& from, std::span<const Part> ranges, const wire::Reply& reply) {
  const rdmalib::Head notice = reply.head();
  rdmalib::Piece piece = from.piece(reply.size, *connection_);
  ready_for_plain_call_ = false;
  std::size_t left = reply.size;
  for (const Part& range : ranges) {
    piece.size = std::min<std::size_t>(range.size, left);
    left -= piece.size;
    const rdmalib::Ticket ticket =
        connection_->write({&piece, 1}, range.start, left == 0 ? &notice : nullptr);
    output_borrowed_ = std::max(output_borrowed_, ticket);
    if (left == 0) return;
    piece.data += piece.size;
  }
}

void CallBuffers::release() {
  input_.clear();
  wait_for(std::exchange(output_borrowed_, {}));
  output_.clear();
  if (kept_size_ == 0) kept_.clear();
  ready_for_plain_call_ = false;
}

void CallBuffers::wait_for(rdmalib::Ticket ticket) {
  if (ticket == rdmalib::Ticket{}) return;
  for (base::Backoff backoff; !connection_->completed(ticket);) {
    if (backoff.worth_spinning(std::chrono::milliseconds(1))) continue;
    connection_->arm();
    if (connection_->completed(ticket)) return;
    base::wait_for(connection_->wake_descriptor(), POLLIN, base::never);
    backoff = {};
  }
}

}  // namespace rfaas::executor
