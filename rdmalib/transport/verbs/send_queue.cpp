#include "rdmalib/transport/verbs/send_queue.hpp"

#include <algorithm>
#include <bit>

namespace rdmalib::verbs {
namespace {

bool is_atomic(ibv_wr_opcode opcode) {
  return opcode == IBV_WR_ATOMIC_FETCH_AND_ADD || opcode == IBV_WR_ATOMIC_CMP_AND_SWP;
}

/// Twice in a full queue, and twice before a staging slot comes round again.
std::uint32_t signal_interval(std::uint32_t send_depth) {
  return std::bit_floor(std::min<std::uint32_t>(send_depth, ring_slots) / 2);
}

void address_request(ibv_send_wr& request, const SendOperation& operation) {
  if (is_atomic(operation.opcode)) {
    request.wr.atomic = {.remote_addr = operation.remote_address,
                         .compare_add = operation.compare_or_add,
                         .swap = operation.swap,
                         .rkey = operation.remote_key};
  } else {
    request.wr.rdma = {.remote_addr = operation.remote_address, .rkey = operation.remote_key};
    request.imm_data = htobe32(operation.immediate);
  }
}

}  // namespace

void SendOperation::append(const std::byte* data, std::size_t size, std::uint32_t key) {
  if (size == 0) return;
  if (count != 0) {
    Range& last = ranges[count - 1];
    if (last.key == key && last.address + last.size == base::address_of(data)) {
      last.size += size;
      return;
    }
  }
  ranges[count++] = {base::address_of(data), size, key};
}

SendQueue::SendQueue(ibv_qp* pair, const QueueSizes& shape)
    : pair_(pair),
      signal_mask_(signal_interval(shape.send_depth) - 1),
      shape_(shape),
      storage_(std::make_unique_for_overwrite<Storage>()) {
  message_parts_[0].length = head_size;
  message_.sg_list = message_parts_.data();
  message_.opcode = IBV_WR_RDMA_WRITE_WITH_IMM;
  update_fast_path();
}

void SendQueue::connect_to(std::uint32_t ring_key, std::uint32_t max_transfer) {
  message_.wr.rdma.rkey = ring_key;
  shape_.max_transfer = max_transfer;
  for (Batched& batched : storage_->batch) {
    batched.entry = {base::address_of(batched.bytes.data()), 0, 0};
    batched.request = message_;
    batched.request.sg_list = &batched.entry;
    batched.request.num_sge = 1;
    batched.request.next = &batched == &storage_->batch.back() ? nullptr : &(&batched + 1)->request;
  }
}

int SendQueue::post_batch() {
  ibv_send_wr& last = storage_->batch[std::exchange(batched_, 0) - 1].request;
  ibv_send_wr* const next = std::exchange(last.next, nullptr);
  const int code = ibv_post_send(pair_, &storage_->batch.front().request, &refused_);
  last.next = next;
  return code;
}

[[gnu::noinline]] int SendQueue::post_signalled() {
  signal(message_);
  const int code = ibv_post_send(pair_, &message_, &refused_);
  message_.send_flags &= ~unsigned{IBV_SEND_SIGNALED};
  return code;
}

SendOperation& SendQueue::waiting(std::uint64_t earlier_operations) const {
  return storage_->backlog[(earlier_operations - backlog_origin_) % backlog_size];
}

SendOperation& SendQueue::add(ibv_wr_opcode opcode, std::uint64_t remote_address,
                              std::uint32_t remote_key) {
  if (!has_backlog()) backlog_origin_ = issued_;  // Stays on the pages that are warm.
  SendOperation& operation = waiting(issued_++);
  operation.opcode = opcode;
  operation.signalled = false;
  operation.immediate = 0;
  operation.remote_key = remote_key;
  operation.remote_address = remote_address;
  operation.first = 0;
  operation.count = 0;
  return operation;
}

/// Moves as much from the front of the operation into the request as the device takes at once, and
/// returns its size.
std::uint32_t SendQueue::gather(SendOperation& operation, ibv_send_wr& request) const {
  const std::uint32_t most_entries =
      operation.opcode == IBV_WR_RDMA_READ ? shape_.read_entries : shape_.write_entries;
  std::uint32_t size = 0;
  std::uint32_t entries = 0;
  while (operation.first != operation.count && entries != most_entries &&
         size != shape_.max_transfer) {
    SendOperation::Range& range = operation.ranges[operation.first];
    const auto part =
        static_cast<std::uint32_t>(std::min<std::uint64_t>(range.size, shape_.max_transfer - size));
    request.sg_list[entries++] = {range.address, part, range.key};
    size += part;
    range.address += part;
    range.size -= part;
    if (range.size == 0) ++operation.first;
  }
  request.num_sge = static_cast<int>(entries);
  return size;
}

void SendQueue::cut_request(ibv_send_wr& request, ibv_sge* entries) {
  SendOperation& operation = waiting(started_);
  request = {};
  request.sg_list = entries;
  request.opcode = operation.opcode;
  address_request(request, operation);
  const std::uint32_t size = gather(operation, request);
  operation.remote_address += size;

  // Without a fence, the peer's device may act on this before it has answered an earlier read.
  const bool is_read = operation.opcode == IBV_WR_RDMA_READ;
  if (!is_read && finished_ < last_fetch_) request.send_flags |= IBV_SEND_FENCE;
  if (is_read || is_atomic(operation.opcode)) {
    last_fetch_ = started_ + 1;
  } else if (size != 0 && size <= shape_.inline_size) {
    request.send_flags |= IBV_SEND_INLINE;
  }

  const bool is_last = operation.first == operation.count;
  if (is_last) {
    ++started_;
  } else if (operation.opcode == IBV_WR_RDMA_WRITE_WITH_IMM) {
    request.opcode = IBV_WR_RDMA_WRITE;
  }
  if ((++posted_ & signal_mask_) == 0 || (is_last && operation.signalled)) signal(request);
}

int SendQueue::flush() {
  const auto can_post = [this] { return has_backlog() && posted_ - retired_ < shape_.send_depth; };
  auto& chain = storage_->chain;
  int code = batched_ != 0 ? post_batch() : 0;
  while (code == 0 && can_post()) {
    for (std::size_t length = 0; length != chain_length && can_post(); ++length) {
      cut_request(chain[length], storage_->entries[length].data());
      if (length != 0) chain[length - 1].next = &chain[length];
    }
    code = ibv_post_send(pair_, chain.data(), &refused_);
  }
  update_fast_path();
  return code;
}

void SendQueue::retire(std::uint64_t work_id) {
  retired_ = static_cast<std::uint32_t>(work_id);
  finished_ += static_cast<std::uint32_t>((work_id >> 32) - finished_);
  update_fast_path();
}

void SendQueue::update_fast_path() {
  clear_until_ = has_backlog() || batched_ != 0 ? posted_ : retired_ + shape_.send_depth;
  message_.send_flags =
      finished_ < last_fetch_ ? IBV_SEND_INLINE | IBV_SEND_FENCE : IBV_SEND_INLINE;
}

}  // namespace rdmalib::verbs
