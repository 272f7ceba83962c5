#include "rdmalib/transport/tcp/inbox.hpp"

#include <fmt/core.h>

#include "rdmalib/transport/socket/socket_connection.hpp"

namespace rdmalib::tcp {
namespace {

/// Returns the word's earlier value.
std::uint64_t apply_atomic(const Frame& frame, std::byte* target) {
  const std::atomic_ref word(*reinterpret_cast<std::uint64_t*>(target));
  if (frame.kind == FrameKind::FetchAdd) return word.fetch_add(frame.operand);
  std::uint64_t before = frame.expected;
  word.compare_exchange_strong(before, frame.operand);
  return before;
}

}  // namespace

Inbox::Inbox(Outbox& outbox)
    : outbox_(&outbox), memory_(base::Mapping::anonymous(staging_size + ring_slots * slot_size)) {}

std::byte* Inbox::slot(std::uint64_t number) const {
  return memory_.data() + staging_size + number % ring_slots * slot_size + body_padding;
}

Inbox::Room Inbox::room() {
  auto hold = hold_target();
  return {destination_, memory_.bytes().subspan(staged_, staging_size - staged_), std::move(hold)};
}

void Inbox::received(std::size_t size) {
  const std::size_t direct = std::min(size, destination_.size());
  if (direct != 0) advance_destination(direct);
  base::Bytes rest = memory_.bytes().first(staged_ + size - direct);
  while (!denied_ && rest.size() >= (destination_.empty() ? frame_size : 1)) {
    if (destination_.empty()) {
      begin(decode(rest.first<frame_size>()));
      rest = rest.subspan(frame_size);
      continue;
    }
    const std::size_t part = std::min(rest.size(), destination_.size());
    if (const auto hold = hold_target(); !denied_)
      base::copy_bytes(destination_.data(), rest.data(), part);
    if (!denied_) advance_destination(part);
    rest = rest.subspan(part);
  }
  staged_ = denied_ ? 0 : rest.size();
  if (staged_ != 0) std::memmove(memory_.data(), rest.data(), staged_);
}

void Inbox::begin(const Frame& frame) {
  frame_ = frame;
  payload_left_ = frame.size;
  switch (frame.kind) {
    case FrameKind::Message:
      begin_message();
      break;
    case FrameKind::Reply:
      begin_reply();
      break;
    case FrameKind::Write:
      begin_access(Access::RemoteWrite);
      break;
    case FrameKind::Read:
      begin_access(Access::RemoteRead);
      break;
    case FrameKind::FetchAdd:
    case FrameKind::CompareSwap:
      begin_access(Access::RemoteAtomic);
      break;
    case FrameKind::Denied:
      throw_access_denied(frame.target, frame.size);
  }
}

void Inbox::begin_message() {
  if (messages_ - taken_ == ring_slots) throw_protocol_error("sent more messages than its credit");
  message_sizes_[messages_ % ring_slots] = frame_.size;
  destination_ = {slot(messages_), frame_.size};
}

void Inbox::begin_reply() {
  if (reply_sizes_.empty() || reply_sizes_.front() != frame_.size) {
    throw_protocol_error(
        fmt::format("sent a reply of {} bytes that nobody asked for", frame_.size));
  }
  destination_ = reply_pieces_.front();
}

void Inbox::begin_access(Access wanted) {
  const std::size_t index = index_of(frame_.target.key);
  Registration* region = index < exposed_.size() ? exposed_[index].get() : nullptr;
  const bool covered =
      region != nullptr && region->grant().covers(frame_.target, frame_.size, wanted);
  const auto hold = covered ? region->hold() : Registration::Hold{};
  if (!covered || !hold) {
    deny();
    return;
  }
  const base::MutableBytes bytes =
      region->memory().bytes.subspan(region->grant().offset_of(frame_.target), frame_.size);
  if (wanted == Access::RemoteWrite) {
    target_ = exposed_[index];
    destination_ = bytes;
  } else if (wanted == Access::RemoteRead) {
    outbox_->add_reply(bytes, exposed_[index]);
  } else {
    outbox_->add_reply(apply_atomic(frame_, bytes.data()));
  }
}

/// Denies the rest of a write whose region has ended.
Registration::Hold Inbox::hold_target() {
  if (!target_) return {};
  auto hold = target_->hold();
  if (!hold) deny();
  return hold;
}

void Inbox::advance_destination(std::size_t size) {
  destination_ = destination_.subspan(size);
  payload_left_ -= size;
  if (!destination_.empty()) return;
  if (frame_.kind == FrameKind::Message) {
    ++messages_;
  } else if (frame_.kind == FrameKind::Write) {
    target_.reset();
  } else {
    reply_pieces_.pop();
    if (payload_left_ != 0) {
      destination_ = reply_pieces_.front();
    } else {
      reply_sizes_.pop();
      ++replies_;
    }
  }
}

/// Hanging up here could lose the verdict, which may have to queue behind other output. So this end
/// discards all further input, and the peer hangs up once it has heard.
void Inbox::deny() {
  outbox_->add({FrameKind::Denied, frame_.size, frame_.target});
  denied_ = true;
  destination_ = {};
  target_.reset();
}

void Inbox::expose(const std::shared_ptr<Registration>& registration) {
  const std::size_t index = index_of(registration->grant().start.key);
  if (index >= exposed_.size()) exposed_.resize(index + 1);
  if (exposed_[index] != registration) exposed_[index] = registration;
}

void Inbox::expect_reply(std::span<const Piece> pieces, std::size_t size) {
  reply_sizes_.push(size);
  for (const Piece& piece : pieces) {
    if (piece.size != 0) reply_pieces_.push({piece.data, piece.size});
  }
}

base::MutableBytes Inbox::take_message() {
  const std::uint64_t number = taken_++;
  __builtin_prefetch(slot(taken_));
  return {slot(number), message_sizes_[number % ring_slots]};
}

}  // namespace rdmalib::tcp
