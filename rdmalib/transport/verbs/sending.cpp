#include <fmt/core.h>

#include <algorithm>

#include "rdmalib/transport/verbs/verbs_connection.hpp"

namespace rdmalib::verbs {
namespace {

std::uint32_t local_key(const Piece& piece) {
  return static_cast<const VerbsRegion*>(piece.region)->local_key();
}

/// No fewer than the scatter entries that a message needs if its registered pieces stay in place.
std::size_t count_entries(std::span<const Piece> message, bool after_copy) {
  std::size_t entries = after_copy ? 1 : 0;
  for (const Piece& piece : message) {
    if (piece.size == 0) continue;
    const bool copied = piece.region == nullptr;
    if (!copied || !after_copy) ++entries;
    after_copy = copied;
  }
  return entries;
}

}  // namespace

inline void VerbsConnection::send_inline(const std::byte* head, base::Bytes body) {
  const int code = sends_.post_inline(head, body, peer_messages_[sent_++ % ring_slots]);
  if (code != 0) [[unlikely]] {
    check(posting, code);
    report();
  }
}

void VerbsConnection::send(const Head& head, base::Bytes body) {
  if (head_size + body.size() < quick_limit_ && sends_.is_clear()) [[likely]] {
    return send_inline(head.data(), body);
  }
  send_copy(head, body);
}

void VerbsConnection::post(const Head& head, base::Bytes body) {
  const std::size_t size = head_size + body.size();
  if (size < quick_limit_ && size <= SendQueue::max_batched_size && sends_.batch_has_room()) {
    sends_.add_to_batch(head, body, peer_messages_[sent_++ % ring_slots]);
  } else {
    send(head, body);
  }
}

[[gnu::noinline]] void VerbsConnection::send_copy(const Head& head, base::Bytes body) {
  const std::size_t size = head_size + body.size();
  check_message_size(size);
  const std::array<Piece, 2> message{Piece{const_cast<std::byte*>(head.data()), head_size},
                                     Piece{const_cast<std::byte*>(body.data()), body.size()}};
  make_room(0, true);
  add_message(message, size, false);
  flush();
}

Ticket VerbsConnection::send(std::span<const Piece> message) {
  const std::size_t size = measure(message, Access::LocalRead);
  check_message_size(size);
  if (size < quick_limit_ && sends_.is_clear()) {
    std::array<std::byte, wanted_inline_size> whole;
    gather(whole.data(), message);
    send_inline(whole.data(), base::Bytes(whole).first(size).subspan(head_size));
    return Ticket{promised_};
  }
  const bool borrows = size > traits().inline_size &&
                       count_entries(message, !uses_immediates_) <= pair_.shape().write_entries &&
                       std::ranges::any_of(message, &Piece::region);
  make_room(0, true);
  SendOperation& last = add_message(message, size, borrows);
  if (borrows) return promise(last);
  flush();
  return Ticket{promised_};
}

RemoteAddress VerbsConnection::expose(const Region& region) {
  if (failure_) report();
  return own(&region).remote_start();
}

Ticket VerbsConnection::write(std::span<const Piece> from, RemoteAddress to, const Head* notice) {
  if (measure_transfer(from, Access::LocalRead, to) == 0) {
    if (notice != nullptr) send(*notice, {});
    return Ticket{promised_};
  }
  make_room(1, notice != nullptr);
  SendOperation& transfer = add_transfer(IBV_WR_RDMA_WRITE, from, to);
  if (notice == nullptr) return promise(transfer);
  const Piece head{const_cast<std::byte*>(notice->data()), head_size};
  return promise(add_message({&head, 1}, head_size, false));
}

Ticket VerbsConnection::read(std::span<const Piece> into, RemoteAddress from) {
  if (measure_transfer(into, Access::LocalWrite, from) == 0) return Ticket{promised_};
  make_room(1, false);
  return promise(add_transfer(IBV_WR_RDMA_READ, into, from));
}

Ticket VerbsConnection::fetch_add(const Piece& before, RemoteAddress word, std::uint64_t amount) {
  SendOperation& operation = add_atomic(IBV_WR_ATOMIC_FETCH_AND_ADD, before, word);
  operation.compare_or_add = amount;
  operation.swap = 0;
  return promise(operation);
}

Ticket VerbsConnection::compare_swap(const Piece& before, RemoteAddress word,
                                     std::uint64_t expected, std::uint64_t desired) {
  SendOperation& operation = add_atomic(IBV_WR_ATOMIC_CMP_AND_SWP, before, word);
  operation.compare_or_add = expected;
  operation.swap = desired;
  return promise(operation);
}

/// The device checks keys too, but not those of what it sends inline.
std::size_t VerbsConnection::measure(std::span<const Piece> pieces, Access wanted) {
  if (failure_) report();
  for (const Piece& piece : pieces) {
    if (piece.region != nullptr) own(piece.region);
  }
  try {
    return checked_size(pieces, wanted);
  } catch (const TransportError& error) {
    refuse(error);
  }
}

std::size_t VerbsConnection::measure_transfer(std::span<const Piece> pieces, Access wanted,
                                              RemoteAddress remote) {
  const std::size_t size = measure(pieces, wanted);
  for (const Piece& piece : pieces) {
    if (piece.size != 0 && piece.region == nullptr) {
      throw std::invalid_argument("verbs can transfer only pieces that have a region");
    }
  }
  if (overruns(remote, size)) {
    refuse({Cause::AccessDenied,
            fmt::format("{} bytes at {:#x} lie outside the peer's region", size, remote.address)});
  }
  return size;
}

const VerbsRegion& VerbsConnection::own(const Region* region) {
  if (typeid(*region) != typeid(VerbsRegion) ||
      &static_cast<const VerbsRegion*>(region)->device() != &pair_.device()) {
    throw std::invalid_argument("the region belongs to another transport or RDMA device");
  }
  return static_cast<const VerbsRegion&>(*region);
}

/// Waits for the device, if it must. A message needs a staging slot and up to two operations.
void VerbsConnection::make_room(std::size_t transfers, bool and_message) {
  const std::uint64_t slot_user = and_message ? staged_[sent_ % ring_slots] : 0;
  if (sends_.finished() < slot_user) wait_until_finished(slot_user);
  while (!failure_ && !sends_.has_room_for(transfers + (and_message ? 2 : 0))) {
    wait_until_finished(sends_.finished() + 1);
  }
  if (failure_) report();
}

/// Copies into the message's staging slot whatever is not borrowed. Returns the last operation.
SendOperation& VerbsConnection::add_message(std::span<const Piece> message, std::size_t size,
                                            bool borrows) {
  const std::size_t offset = slot_offset(sent_);
  const std::uint32_t key = pair_.staging().keys().lkey;
  std::byte* const slot = pair_.staging().data() + offset;
  SendOperation& write =
      uses_immediates_ ? sends_.add(IBV_WR_RDMA_WRITE_WITH_IMM,
                                    peer_.ring_address + offset + slot_prefix, peer_.ring_key)
                       : sends_.add(IBV_WR_RDMA_WRITE, peer_.ring_address + offset, peer_.ring_key);
  staged_[sent_++ % ring_slots] = sends_.issued();
  write.immediate = static_cast<std::uint32_t>(size);
  if (!uses_immediates_) {
    base::store<std::uint64_t>(slot, size);
    write.append(slot, slot_prefix, key);
  }
  std::byte* place = slot + slot_prefix;
  for (const Piece& piece : message) {
    if (borrows && piece.region != nullptr) {
      write.append(piece.data, piece.size, local_key(piece));
    } else {
      base::copy_bytes(place, piece.data, piece.size);
      write.append(place, piece.size, key);
    }
    place += piece.size;
  }
  return uses_immediates_ ? write : sends_.add(IBV_WR_SEND, 0, 0);
}

SendOperation& VerbsConnection::add_transfer(ibv_wr_opcode opcode, std::span<const Piece> pieces,
                                             RemoteAddress remote) {
  SendOperation& operation = sends_.add(opcode, remote.address, device_key(remote));
  for (const Piece& piece : pieces) {
    if (piece.size != 0) operation.append(piece.data, piece.size, local_key(piece));
  }
  return operation;
}

SendOperation& VerbsConnection::add_atomic(ibv_wr_opcode opcode, const Piece& before,
                                           RemoteAddress word) {
  if (before.size != word_size) check_word(before);
  measure_transfer({&before, 1}, Access::LocalWrite, word);
  if (!traits().has_atomics) {
    refuse({Cause::Unavailable, "an RDMA device of this connection has no atomic operations"});
  }
  if (word.address % word_size != 0) {
    refuse({Cause::AccessDenied,
            fmt::format("the word at {:#x} is not aligned to 8 bytes", word.address)});
  }
  make_room(1, false);
  return add_transfer(opcode, {&before, 1}, word);
}

Ticket VerbsConnection::promise(SendOperation& last) {
  last.signalled = true;
  promised_ = sends_.issued();
  flush();
  return Ticket{promised_};
}

void VerbsConnection::flush() {
  check(posting, sends_.flush());
  if (sends_.has_backlog()) advance();
  if (failure_) report();
}

}  // namespace rdmalib::verbs
