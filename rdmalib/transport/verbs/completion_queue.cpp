#include "rdmalib/transport/verbs/completion_queue.hpp"

#include <algorithm>
#include <cerrno>

namespace rdmalib::verbs {

ThreadDomain::ThreadDomain(const Device& device) : plain_(device.protection_domain()) {
  ibv_td_init_attr defaults{};
  thread_.reset(ibv_alloc_td(device.context(), &defaults));
  if (!thread_) return;
  ibv_parent_domain_init_attr both{};
  both.pd = plain_;
  both.td = thread_.get();
  parent_.reset(ibv_alloc_parent_domain(device.context(), &both));
}

CompletionQueue::CompletionQueue(const Device& device, const ThreadDomain& domain,
                                 std::uint32_t size)
    : channel_(created(ibv_create_comp_channel(device.context()), "an RDMA completion channel")) {
  make_nonblocking(descriptor());
  // Connections take turns at the device's interrupts.
  const int vector = descriptor() % std::max(device.context()->num_comp_vectors, 1);
  if (domain.granted()) {
    ibv_cq_init_attr_ex attributes{};
    attributes.cqe = size;
    attributes.channel = channel_.get();
    attributes.comp_vector = static_cast<std::uint32_t>(vector);
    attributes.wc_flags = IBV_WC_EX_WITH_IMM;
    attributes.comp_mask = IBV_CQ_INIT_ATTR_MASK_FLAGS | IBV_CQ_INIT_ATTR_MASK_PD;
    attributes.flags = IBV_CREATE_CQ_ATTR_SINGLE_THREADED;
    attributes.parent_domain = domain.protection_domain();
    lockless_ = ibv_create_cq_ex(device.context(), &attributes);
  }
  queue_ = created(lockless_ != nullptr ? ibv_cq_ex_to_cq(lockless_)
                                        : ibv_create_cq(device.context(), static_cast<int>(size),
                                                        nullptr, channel_.get(), vector),
                   "an RDMA completion queue");
}

int CompletionQueue::poll_without_lock(int room, ibv_wc* into) const {
  ibv_poll_cq_attr defaults{};
  if (const int code = ibv_start_poll(lockless_, &defaults); code != 0) {
    return code == ENOENT ? 0 : -1;
  }
  int count = 0;
  do {
    ibv_wc& completion = into[count++];
    completion.wr_id = lockless_->wr_id;
    completion.status = lockless_->status;
    if (completion.status != IBV_WC_SUCCESS) {
      completion.vendor_err = ibv_wc_read_vendor_err(lockless_);
      continue;
    }
    completion.opcode = ibv_wc_read_opcode(lockless_);
    if (completion.opcode == IBV_WC_RECV_RDMA_WITH_IMM) {
      completion.imm_data = ibv_wc_read_imm_data(lockless_);
    }
  } while (count < room && ibv_next_poll(lockless_) == 0);
  ibv_end_poll(lockless_);
  return count;
}

int CompletionQueue::arm() {
  ++armings_;
  return ibv_req_notify_cq(get(), 0);
}

// There is at most one for each arming, and knowing that saves the read that would find none.
void CompletionQueue::consume_notifications() {
  ibv_cq* queue = nullptr;
  void* context = nullptr;
  for (unsigned left = std::max(std::exchange(armings_, 0), 1U); left != 0; --left) {
    if (ibv_get_cq_event(channel_.get(), &queue, &context) != 0) return;
    ibv_ack_cq_events(queue, 1);
  }
}

}  // namespace rdmalib::verbs
