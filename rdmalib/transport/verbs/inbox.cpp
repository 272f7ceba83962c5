#include "rdmalib/transport/verbs/inbox.hpp"

#include <endian.h>

namespace rdmalib::verbs {

// No receive takes any bytes, but some providers refuse one that has no scatter entry.
Inbox::Inbox(const QueuePair& pair)
    : ring_(pair.ring().data()),
      spare_(static_cast<std::int32_t>(pair.shape().receive_depth - ring_slots)),
      pair_(pair.get()),
      dummy_entry_{base::address_of(ring_ + dummy_offset), cache_line, pair.ring().keys().lkey} {
  for (std::size_t i = 0; i < ring_slots; ++i) messages_[i] = ring_ + slot_offset(i) + slot_prefix;
  for (ibv_recv_wr& receive : chain_) {
    receive.next = &receive == &chain_.back() ? nullptr : &receive + 1;
    receive.sg_list = &dummy_entry_;
    receive.num_sge = 1;
  }
  if (const int code = post(pair.shape().receive_depth); code != 0) {
    throw_error(Cause::Unavailable, "post RDMA receives", code);
  }
}

bool Inbox::keep(const ibv_wc& completion) {
  const std::uint64_t message = taken_ + waiting_;
  const std::uint64_t size = completion.opcode == IBV_WC_RECV_RDMA_WITH_IMM
                                 ? be32toh(completion.imm_data)
                                 : base::load<std::uint64_t>(ring_ + slot_offset(message));
  saw_bad_message_ = saw_bad_message_ || waiting_ == ring_slots || !is_message_size(size);
  if (saw_bad_message_) return false;
  sizes_[message % ring_slots] = static_cast<std::uint32_t>(size);
  ++waiting_;
  return true;
}

int Inbox::post(std::uint32_t count) {
  ibv_recv_wr* refused = nullptr;
  return ibv_post_recv(pair_, &chain_[chain_.size() - count], &refused);
}

}  // namespace rdmalib::verbs
