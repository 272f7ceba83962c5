#pragma once

#include <endian.h>
#include <infiniband/verbs.h>

#include <array>
#include <cstdint>
#include <memory>

#include "rdmalib/transport/verbs/layout.hpp"

namespace rdmalib::verbs {

/// A transfer of any size. It has no initialisers, so that unused ones take no pages.
struct SendOperation {
  struct Range {
    std::uint64_t address;
    std::uint64_t size;
    std::uint32_t key;
  };

  /// Leaves out an empty range, and joins one that continues the last.
  void append(const std::byte* data, std::size_t size, std::uint32_t key);

  ibv_wr_opcode opcode;
  bool signalled;  ///< Someone will wait for it.
  std::uint32_t immediate;
  std::uint32_t remote_key;
  std::uint64_t remote_address;
  std::uint64_t compare_or_add;
  std::uint64_t swap;
  std::size_t first;  ///< The ranges before this one have been posted.
  std::size_t count;
  std::array<Range, max_pieces + 1> ranges;  ///< One more for a slot's prefix.
};

/// The sending half of a connection. It cuts operations into work requests that fit the device and
/// posts them in order, as the device's queue has room. A request's place there counts as taken
/// until its completion, or a later one's, has been polled.
///
/// Operations are numbered from 1. Functions that return an int return 0 or an errno.
class SendQueue {
 public:
  static constexpr std::size_t backlog_size = wanted_send_depth;
  static constexpr std::size_t max_batched_size = 128;

  SendQueue(ibv_qp* pair, const QueueSizes& shape);
  SendQueue(const SendQueue&) = delete;
  SendQueue& operator=(const SendQueue&) = delete;
  ~SendQueue() = default;

  /// Fills in what only the handshake tells.
  void connect_to(std::uint32_t ring_key, std::uint32_t max_transfer);

  /// Whether a request could be posted now without overtaking any.
  [[nodiscard]] bool is_clear() const { return posted_ != clear_until_; }

  /// Posts a whole message inline, from a prepared request. The queue is clear, and the device has
  /// immediates and two scatter entries.
  int post_inline(const std::byte* head, base::Bytes body, std::uint64_t slot) {
    const auto body_size = static_cast<std::uint32_t>(body.size());
    message_parts_[0].addr = base::address_of(head);
    message_parts_[1].addr = base::address_of(body.data());
    message_parts_[1].length = body_size;
    message_.num_sge = body_size == 0 ? 1 : 2;
    message_.imm_data = htobe32(body_size + std::uint32_t{head_size});
    message_.wr.rdma.remote_addr = slot;
    if ((++posted_ & signal_mask_) == 0) return post_signalled();
    return ibv_post_send(pair_, &message_, &refused_);
  }

  /// The same, but the request waits in a batch, which takes one doorbell. Its message is at most
  /// `max_batched_size`. Until `flush` the queue is not clear.
  void add_to_batch(const Head& head, base::Bytes body, std::uint64_t slot) {
    Batched& next = storage_->batch[batched_++];
    std::memcpy(next.bytes.data(), head.data(), head_size);
    base::copy_bytes(&next.bytes[head_size], body.data(), body.size());
    next.entry.length = static_cast<std::uint32_t>(head_size + body.size());
    next.request.imm_data = htobe32(next.entry.length);
    next.request.wr.rdma.remote_addr = slot;
    next.request.send_flags = message_.send_flags;
    if ((++posted_ & signal_mask_) == 0) signal(next.request);
    clear_until_ = posted_;
  }
  [[nodiscard]] bool batch_has_room() const {
    return batched_ == 0 ? is_clear()
                         : batched_ != batch_length && posted_ - retired_ < shape_.send_depth;
  }

  [[nodiscard]] bool has_room_for(std::size_t operations) const {
    return issued_ - started_ + operations <= backlog_size;
  }

  /// Adds an operation with no ranges, to be filled in before the next `flush`.
  SendOperation& add(ibv_wr_opcode opcode, std::uint64_t remote_address, std::uint32_t remote_key);

  /// Posts as much as fits, as one chain where it can.
  int flush();

  /// Takes note of a successful completion.
  void retire(std::uint64_t work_id);

  [[nodiscard]] std::uint64_t issued() const { return issued_; }
  [[nodiscard]] std::uint64_t finished() const { return finished_; }
  [[nodiscard]] std::uint32_t retired_requests() const { return retired_; }
  [[nodiscard]] bool has_backlog() const { return started_ != issued_; }
  [[nodiscard]] bool is_idle() const { return retired_ == posted_ && !has_backlog(); }

 private:
  /// Enough for the most pieces on a device with one scatter entry, and a notice.
  static constexpr std::size_t chain_length = max_pieces + 2;

  static constexpr std::size_t batch_length = ring_slots / 2;

  struct Batched {
    ibv_send_wr request;
    ibv_sge entry;
    std::array<std::byte, max_batched_size> bytes;
  };
  struct Storage {
    std::array<Batched, batch_length> batch;
    std::array<ibv_send_wr, chain_length> chain;
    std::array<std::array<ibv_sge, wanted_scatter_entries>, chain_length> entries;
    std::array<SendOperation, backlog_size> backlog;
  };

  /// A work id says how many requests and operations are over once it completes, modulo 2^32.
  void signal(ibv_send_wr& request) const {
    request.send_flags |= IBV_SEND_SIGNALED;
    request.wr_id = started_ << 32 | posted_;
  }

  int post_signalled();
  int post_batch();
  [[nodiscard]] SendOperation& waiting(std::uint64_t earlier_operations) const;
  std::uint32_t gather(SendOperation& operation, ibv_send_wr& request) const;
  void cut_request(ibv_send_wr& request, ibv_sge* entries);
  void update_fast_path();

  ibv_qp* pair_;
  ibv_send_wr* refused_ = nullptr;
  std::uint32_t posted_ = 0;  // Work requests, modulo 2^32.
  std::uint32_t retired_ = 0;
  std::uint32_t clear_until_ = 0;
  std::uint32_t signal_mask_;
  std::uint32_t batched_ = 0;
  std::array<ibv_sge, 2> message_parts_{};
  ibv_send_wr message_{};

  std::uint64_t issued_ = 0;  // Operations.
  std::uint64_t started_ = 0;
  std::uint64_t finished_ = 0;
  std::uint64_t last_fetch_ = 0;
  std::uint64_t backlog_origin_ = 0;
  QueueSizes shape_;
  std::unique_ptr<Storage> storage_;
};

}  // namespace rdmalib::verbs
