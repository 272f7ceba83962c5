// The strict card's part in the functions that rdma-core calls through a context's tables.

#include <algorithm>
#include <utility>

#include "tests/verbs/card_state.hpp"

namespace rdmalib::verbs::test {
namespace {

/// The patched context as it was.
struct Original {
  ibv_context* context = nullptr;
  ibv_context_ops operations{};
  verbs_context extended{};
  ibv_transport_type transport{};
  decltype(ibv_cq_ex::start_poll) start_poll = nullptr;
  decltype(ibv_cq_ex::end_poll) end_poll = nullptr;
};

Original original;

template <class Request>
bool admit_chain(const ibv_qp& pair, Request* chain, Request** refused,
                 std::uint64_t Counts::* calls) {
  return with_ledger([&](Ledger& card) {
    ++(card.counts.*calls);
    *refused = chain;
    for (; chain != nullptr; chain = chain->next) {
      if (!card.admit(card.pairs.at(pair.qp_num), *chain)) return false;
    }
    return true;
  });
}

int post_send(ibv_qp* pair, ibv_send_wr* chain, ibv_send_wr** refused) {
  if (!admit_chain(*pair, chain, refused, &Counts::doorbells)) return EINVAL;
  return original.operations.post_send(pair, chain, refused);
}

int post_recv(ibv_qp* pair, ibv_recv_wr* chain, ibv_recv_wr** refused) {
  if (!admit_chain(*pair, chain, refused, &Counts::receive_batches)) return EINVAL;
  return original.operations.post_recv(pair, chain, refused);
}

int poll_cq(ibv_cq* queue, int room, ibv_wc* completions) {
  const int count = original.operations.poll_cq(queue, room, completions);
  for (int i = 0; i < count; ++i) with_ledger([&](Ledger& card) { card.complete(completions[i]); });
  return count;
}

int query_port(ibv_context* context, std::uint8_t port, ibv_port_attr* limits, std::size_t size) {
  const int code = original.extended.query_port(context, port, limits, size);
  with_ledger([&](Ledger& card) {
    limits->max_msg_sz = card.profile.max_msg_sz =
        std::min(limits->max_msg_sz, card.profile.max_msg_sz);
    if (!card.profile.infiniband) return;
    limits->link_layer = IBV_LINK_LAYER_INFINIBAND;
    limits->lid = strict_lid;
    limits->flags = 0;
  });
  return code;
}

ibv_td* alloc_td(ibv_context* context, ibv_td_init_attr* /*requested*/) {
  const bool granted = with_ledger([](Ledger& card) {
    return card.thread_domains < card.profile.thread_domains && ++card.thread_domains > 0;
  });
  return granted ? new ibv_td{context} : invalid(nullptr);
}

int dealloc_td(ibv_td* domain) {
  with_ledger([](Ledger& card) { --card.thread_domains; });
  delete domain;
  return 0;
}

ibv_pd* alloc_parent_domain(ibv_context* /*context*/, ibv_parent_domain_init_attr* requested) {
  auto* parent = new ibv_pd(*requested->pd);
  with_ledger([&](Ledger& card) { card.parent_domains[parent] = requested->pd; });
  return parent;
}

int note_polled(ibv_cq_ex* queue, int code) {
  if (code != 0) return code;
  ibv_wc completion{};
  completion.status = queue->status;
  completion.opcode = ibv_wc_read_opcode(queue);
  completion.qp_num = ibv_wc_read_qp_num(queue);
  with_ledger([&](Ledger& card) {
    ++card.counts.lockless_polls;
    card.complete(completion);
  });
  return 0;
}

// Soft-RoCE ends a batch by itself when it finds no next completion, although the caller must do
// that too. So here each of its batches has one.
thread_local bool in_real_batch = false;

int start_poll(ibv_cq_ex* queue, ibv_poll_cq_attr* requested) {
  const int code = original.start_poll(queue, requested);
  in_real_batch = code == 0;
  return note_polled(queue, code);
}

void end_poll(ibv_cq_ex* queue) {
  if (std::exchange(in_real_batch, false)) original.end_poll(queue);
}

int next_poll(ibv_cq_ex* queue) {
  end_poll(queue);
  ibv_poll_cq_attr defaults{};
  return start_poll(queue, &defaults);
}

/// The queue is Soft-RoCE's own, which knows nothing of thread domains.
ibv_cq_ex* create_cq_ex(ibv_context* context, ibv_cq_init_attr_ex* requested) {
  ibv_cq_init_attr_ex plain = *requested;
  plain.comp_mask = 0;
  plain.wc_flags |= IBV_WC_EX_WITH_QP_NUM;
  ibv_cq_ex* queue = original.extended.create_cq_ex(context, &plain);
  if (queue == nullptr) return nullptr;
  with_ledger([&](Ledger& card) {
    card.queues[ibv_cq_ex_to_cq(queue)] = {.room = requested->cqe};
    card.require((requested->flags & IBV_CREATE_CQ_ATTR_SINGLE_THREADED) != 0 &&
                     card.parent_domains.contains(requested->parent_domain),
                 Fault::OutsideThreadDomain);
    original.start_poll = std::exchange(queue->start_poll, start_poll);
    original.end_poll = std::exchange(queue->end_poll, end_poll);
    queue->next_poll = next_poll;
  });
  return queue;
}

}  // namespace

const ibv_context* patched_context() { return original.context; }

void patch(ibv_context* context, const Profile& profile) {
  if (original.context != nullptr) return;
  original = {context, context->ops, *verbs_get_ctx(context), context->device->transport_type};
  context->ops.post_send = post_send;
  context->ops.post_recv = post_recv;
  context->ops.poll_cq = poll_cq;
  verbs_context& extended = *verbs_get_ctx(context);
  extended.query_port = query_port;
  extended.alloc_td = alloc_td;
  extended.dealloc_td = dealloc_td;
  extended.alloc_parent_domain = alloc_parent_domain;
  extended.create_cq_ex = create_cq_ex;
  if (profile.iwarp) context->device->transport_type = IBV_TRANSPORT_IWARP;
}

void unpatch() {
  ibv_context* context = std::exchange(original.context, nullptr);
  if (context == nullptr) return;
  context->ops = original.operations;
  verbs_context& extended = *verbs_get_ctx(context);
  extended.query_port = original.extended.query_port;
  extended.alloc_td = original.extended.alloc_td;
  extended.dealloc_td = original.extended.dealloc_td;
  extended.alloc_parent_domain = original.extended.alloc_parent_domain;
  extended.create_cq_ex = original.extended.create_cq_ex;
  context->device->transport_type = original.transport;
}

}  // namespace rdmalib::verbs::test
