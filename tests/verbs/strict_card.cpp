// The linker's --wrap sends this program's calls of each function F to __wrap_F, and __real_F is
// rdma-core's. card_tables.cpp has the functions that are inline.
#include "tests/verbs/strict_card.hpp"

#include <gtest/gtest.h>
#include <rdma/rdma_cma.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>

#include <algorithm>
#include <mutex>
#include <optional>

#include "base/os/descriptor.hpp"
#include "tests/verbs/card_state.hpp"

extern "C" {
decltype(epoll_ctl) __real_epoll_ctl;
decltype(ibv_open_device) __real_ibv_open_device;
decltype(ibv_alloc_pd) __real_ibv_alloc_pd;
decltype(ibv_dealloc_pd) __real_ibv_dealloc_pd;
decltype(ibv_query_device) __real_ibv_query_device;
decltype(ibv_reg_mr_iova2) __real_ibv_reg_mr_iova2;
decltype(ibv_dereg_mr) __real_ibv_dereg_mr;
decltype(ibv_create_cq) __real_ibv_create_cq;
decltype(ibv_destroy_cq) __real_ibv_destroy_cq;
decltype(ibv_get_cq_event) __real_ibv_get_cq_event;
decltype(ibv_ack_cq_events) __real_ibv_ack_cq_events;
decltype(ibv_get_async_event) __real_ibv_get_async_event;
decltype(ibv_ack_async_event) __real_ibv_ack_async_event;
decltype(ibv_create_qp) __real_ibv_create_qp;
decltype(ibv_modify_qp) __real_ibv_modify_qp;
decltype(ibv_destroy_qp) __real_ibv_destroy_qp;
decltype(rdma_create_qp) __real_rdma_create_qp;
decltype(rdma_destroy_qp) __real_rdma_destroy_qp;
decltype(rdma_connect) __real_rdma_connect;
decltype(rdma_accept) __real_rdma_accept;
decltype(rdma_disconnect) __real_rdma_disconnect;
decltype(rdma_get_cm_event) __real_rdma_get_cm_event;
decltype(rdma_ack_cm_event) __real_rdma_ack_cm_event;
decltype(rdma_destroy_id) __real_rdma_destroy_id;
}

namespace rdmalib::verbs::test {
namespace {

base::Descriptor script_bell;
std::set<rdma_cm_event*> link_events;
std::map<rdma_cm_id*, rdma_conn_param> requests;
bool fork_safe = false;

/// `create` is given the real protection domain.
template <class Create>
ibv_qp* create_pair(ibv_pd* domain, ibv_qp_init_attr& requested, Create create) {
  const ibv_qp_cap asked = requested.cap;
  const bool valid = with_ledger([&](Ledger& card) {
    const Profile& profile = card.profile;
    if (const auto parent = card.parent_domains.find(domain); parent != card.parent_domains.end()) {
      domain = parent->second;
    } else {
      card.require(card.thread_domains == profile.thread_domains, Fault::OutsideThreadDomain);
    }
    return asked.max_inline_data <= profile.max_inline &&
           asked.max_send_wr <= profile.max_send_wr &&
           std::cmp_less_equal(std::max(asked.max_send_wr, asked.max_recv_wr), profile.max_qp_wr) &&
           std::cmp_less_equal(asked.max_send_sge, profile.max_sge);
  });
  ibv_qp* const made = valid ? create(domain) : invalid(nullptr);
  if (made == nullptr) return nullptr;
  with_ledger([&](Ledger& card) {
    requested.cap = asked;  // Soft-RoCE rounds up, and a card need not.
    Ledger::Pair& pair = card.pairs[made->qp_num];
    pair.cap = asked;
    pair.queue = requested.send_cq;
    pair.requests.resize(asked.max_send_wr);
    const auto left_for_sends = card.queues.at(requested.send_cq).room -= asked.max_send_wr;
    const auto left_for_receives = card.queues.at(requested.recv_cq).room -= asked.max_recv_wr;
    card.require(std::min(left_for_sends, left_for_receives) >= 0, Fault::CompletionQueueTooSmall);
  });
  return made;
}

void forget_pair(const ibv_qp& pair) {
  with_ledger([&](Ledger& card) {
    card.require(!card.pairs.at(pair.qp_num).connected, Fault::DestroyedWhileConnected);
    card.pairs.erase(pair.qp_num);
  });
}

bool may_connect(rdma_cm_id* id, const rdma_conn_param& asked, bool passive) {
  return with_ledger([&](Ledger& card) {
    Ledger::Pair& pair = card.pairs.at(id->qp->qp_num);
    const bool within_peer =
        !passive || (asked.initiator_depth <= requests[id].initiator_depth &&
                     asked.responder_resources <= requests[id].responder_resources);
    const int depth = std::max(asked.initiator_depth, asked.responder_resources);
    pair.must_listen = passive;
    pair.connected =
        card.require(pair.receives != 0, Fault::ConnectedWithoutReceives) &&
        card.require(asked.rnr_retry_count == 0, Fault::ReceiveRetriesAllowed) &&
        card.require(asked.private_data_len <= 56, Fault::PrivateDataTooLong) &&
        card.require(within_peer && depth <= card.profile.max_rd_atom, Fault::ReadDepthTooLarge);
    return pair.connected;
  });
}

}  // namespace

StrictCard::StrictCard(const Profile& profile) {
  const std::scoped_lock lock(mutex);
  ledger.emplace().profile = profile;
  script_bell =
      base::own(::eventfd(0, EFD_SEMAPHORE | EFD_NONBLOCK | EFD_CLOEXEC), "create an eventfd");
}

StrictCard::~StrictCard() {
  look_for_leaks();
  EXPECT_EQ(take_faults(), std::set<Fault>{}) << "see Fault in tests/verbs/strict_card.hpp";
  const std::scoped_lock lock(mutex);
  unpatch();
  ledger.reset();
  script_bell = {};
}

std::set<Fault> StrictCard::take_faults() {
  const std::scoped_lock lock(mutex);
  return std::exchange(ledger->faults, {});
}

Counts StrictCard::take_counts() {
  const std::scoped_lock lock(mutex);
  return std::exchange(ledger->counts, {});
}

void StrictCard::look_for_leaks() {
  with_ledger([](Ledger& card) {
    card.require(card.domains.empty() && card.queues.empty() && card.thread_domains == 0,
                 Fault::Leaked);
    card.require(card.unacknowledged_async_events == 0, Fault::UnacknowledgedEvent);
  });
}

void StrictCard::raise(const ibv_async_event& event) {
  with_ledger([&](Ledger& card) { card.scripted_events.push_back(event); });
  ::eventfd_write(script_bell.get(), 1);
}

void StrictCard::forget_fork_init() {
  const std::scoped_lock lock(mutex);
  fork_safe = false;
}

extern "C" {

ibv_fork_status __wrap_ibv_is_fork_initialized() { return IBV_FORK_DISABLED; }

int __wrap_ibv_fork_init() {
  const std::scoped_lock lock(mutex);
  fork_safe = true;
  return 0;
}

// Without rdma_cm a port is queried before anything is made on it, just after its device has been
// opened or, if it was open already, queried.
ibv_context* __wrap_ibv_open_device(ibv_device* device) {
  ibv_context* context = __real_ibv_open_device(device);
  if (context != nullptr) with_ledger([&](Ledger& card) { patch(context, card.profile); });
  return context;
}

ibv_pd* __wrap_ibv_alloc_pd(ibv_context* context) {
  ibv_pd* domain = __real_ibv_alloc_pd(context);
  with_ledger([&](Ledger& card) {
    patch(context, card.profile);
    card.domains.insert(domain);
    ++card.counts.protection_domains;
  });
  return domain;
}

int __wrap_ibv_dealloc_pd(ibv_pd* domain) {
  if (!with_ledger([&](Ledger& card) { return card.parent_domains.erase(domain) == 0; })) {
    delete domain;
    return 0;
  }
  const int code = __real_ibv_dealloc_pd(domain);
  with_ledger([&](Ledger& card) {
    if (card.require(code == 0, Fault::DestroyedOutOfOrder)) card.domains.erase(domain);
  });
  return code;
}

int __wrap_ibv_query_device(ibv_context* context, ibv_device_attr* limits) {
  with_ledger([&](Ledger& card) { patch(context, card.profile); });
  const int code = __real_ibv_query_device(context, limits);
  with_ledger([&](const Ledger& card) {
    const Profile& profile = card.profile;
    limits->max_qp_wr = std::min(limits->max_qp_wr, profile.max_qp_wr);
    limits->max_sge = std::min(limits->max_sge, profile.max_sge);
    limits->max_sge_rd = std::min({limits->max_sge_rd, profile.max_sge_rd, profile.max_sge});
    limits->max_qp_rd_atom = std::min(limits->max_qp_rd_atom, profile.max_rd_atom);
    limits->max_qp_init_rd_atom = std::min(limits->max_qp_init_rd_atom, profile.max_rd_atom);
    if (!profile.atomics) limits->atomic_cap = IBV_ATOMIC_NONE;
  });
  return code;
}

ibv_mr* __wrap_ibv_reg_mr_iova2(ibv_pd* domain, void* start, std::size_t size, std::uint64_t iova,
                                unsigned flags) {
  const bool atomic = (flags & IBV_ACCESS_REMOTE_ATOMIC) != 0;
  const bool changes = atomic || (flags & IBV_ACCESS_REMOTE_WRITE) != 0;
  const bool valid = with_ledger([&](Ledger& card) {
    return card.require(fork_safe, Fault::RegisteredBeforeForkInit) &&
           card.require(!atomic || card.profile.atomics, Fault::AtomicUnsupported) &&
           card.require(!changes || (flags & IBV_ACCESS_LOCAL_WRITE) != 0,
                        Fault::RemoteWriteWithoutLocalWrite);
  });
  if (!valid) return invalid(nullptr);
  ibv_mr* region = __real_ibv_reg_mr_iova2(domain, start, size, iova, flags);
  with_ledger([&](Ledger& card) {
    if (region == nullptr) return;
    card.regions[region->lkey] = {iova, size, flags};
    card.counts.pinned_bytes += size;
    if ((flags & IBV_ACCESS_RELAXED_ORDERING) != 0) card.counts.relaxed_bytes += size;
  });
  return region;
}

int __wrap_ibv_dereg_mr(ibv_mr* region) {
  with_ledger([&](Ledger& card) { card.regions.erase(region->lkey); });
  return __real_ibv_dereg_mr(region);
}

ibv_cq* __wrap_ibv_create_cq(ibv_context* context, int size, void* user, ibv_comp_channel* channel,
                             int vector) {
  ibv_cq* queue = __real_ibv_create_cq(context, size, user, channel, vector);
  if (queue == nullptr) return nullptr;
  with_ledger([&](Ledger& card) {
    card.queues[queue] = {.room = size};
    card.require(card.thread_domains == card.profile.thread_domains, Fault::OutsideThreadDomain);
  });
  return queue;
}

int __wrap_ibv_destroy_cq(ibv_cq* queue) {
  const bool valid = with_ledger([&](Ledger& card) {
    const auto uses_it = [&](const auto& pair) { return pair.second.queue == queue; };
    return card.require(card.queues[queue].unacknowledged == 0, Fault::UnacknowledgedEvent) &&
           card.require(std::ranges::none_of(card.pairs, uses_it), Fault::DestroyedOutOfOrder) &&
           card.queues.erase(queue) == 1;
  });
  return valid ? __real_ibv_destroy_cq(queue) : EBUSY;
}

int __wrap_ibv_get_cq_event(ibv_comp_channel* channel, ibv_cq** queue, void** user) {
  const int result = __real_ibv_get_cq_event(channel, queue, user);
  if (result == 0) with_ledger([&](Ledger& card) { ++card.queues.at(*queue).unacknowledged; });
  return result;
}

void __wrap_ibv_ack_cq_events(ibv_cq* queue, unsigned count) {
  with_ledger([&](Ledger& card) { card.queues.at(queue).unacknowledged -= count; });
  __real_ibv_ack_cq_events(queue, count);
}

int __wrap_epoll_ctl(int watcher, int operation, int descriptor, epoll_event* wanted) {
  with_ledger([&](const Ledger& card) {
    const bool scripted = card.profile.scripted_events && patched_context() != nullptr;
    if (scripted && descriptor == patched_context()->async_fd) descriptor = script_bell.get();
  });
  return __real_epoll_ctl(watcher, operation, descriptor, wanted);
}

int __wrap_ibv_get_async_event(ibv_context* context, ibv_async_event* event) {
  const bool scripted = !with_ledger([](Ledger& card) { return !card.profile.scripted_events; });
  eventfd_t one = 0;
  const int result = scripted ? ::eventfd_read(script_bell.get(), &one)
                              : __real_ibv_get_async_event(context, event);
  with_ledger([&](Ledger& card) {
    if (result != 0) return;
    ++card.unacknowledged_async_events;
    if (!scripted) return;
    *event = card.scripted_events.front();
    card.scripted_events.pop_front();
  });
  return result;
}

void __wrap_ibv_ack_async_event(ibv_async_event* event) {
  const bool real = with_ledger([](Ledger& card) {
    --card.unacknowledged_async_events;
    return !card.profile.scripted_events;
  });
  if (real) __real_ibv_ack_async_event(event);
}

int __wrap_rdma_create_qp(rdma_cm_id* id, ibv_pd* domain, ibv_qp_init_attr* requested) {
  const auto create = [&](ibv_pd* real) {
    return __real_rdma_create_qp(id, real, requested) == 0 ? id->qp : nullptr;
  };
  return create_pair(domain, *requested, create) != nullptr ? 0 : -1;
}

ibv_qp* __wrap_ibv_create_qp(ibv_pd* domain, ibv_qp_init_attr* requested) {
  return create_pair(domain, *requested,
                     [&](ibv_pd* real) { return __real_ibv_create_qp(real, requested); });
}

void __wrap_rdma_destroy_qp(rdma_cm_id* id) {
  forget_pair(*id->qp);
  __real_rdma_destroy_qp(id);
}

int __wrap_ibv_destroy_qp(ibv_qp* pair) {
  forget_pair(*pair);
  return __real_ibv_destroy_qp(pair);
}

// Only InfiniBand's is asked for. Its ports are limited members of the first partition.
int __wrap_ibv_query_pkey(ibv_context* /*context*/, std::uint8_t /*port*/, int index, __be16* key) {
  *key = htobe16(index == 0 ? 0x7FFF : 0x8001);
  return index < 2 ? 0 : -1;
}

int __wrap_ibv_modify_qp(ibv_qp* pair, ibv_qp_attr* requested, int mask) {
  ibv_qp_attr real = *requested;
  bool by_lid = false;
  const bool valid = with_ledger([&](Ledger& card) {
    Ledger::Pair& known = card.pairs.at(pair->qp_num);
    if ((mask & IBV_QP_STATE) != 0) known.connected = requested->qp_state == IBV_QPS_RTS;
    if ((mask & IBV_QP_RNR_RETRY) != 0) {
      return card.require(requested->rnr_retry == 0, Fault::ReceiveRetriesAllowed) &&
             card.require(requested->max_rd_atomic <= card.profile.max_rd_atom,
                          Fault::ReadDepthTooLarge);
    }
    if ((mask & IBV_QP_PKEY_INDEX) != 0)
      card.counts.partitions.push_back(std::exchange(real.pkey_index, 0));
    if ((mask & IBV_QP_AV) == 0) return true;
    card.counts.paths.push_back(requested->ah_attr);
    by_lid = card.profile.infiniband;
    return card.require(!by_lid || requested->ah_attr.dlid == strict_lid, Fault::WrongLid) &&
           card.require(known.receives != 0, Fault::ConnectedWithoutReceives);
  });
  if (!valid) return EINVAL;
  if (by_lid) {  // That LID is this port's own, and its IPv4 address is how Soft-RoCE gets there.
    real.ah_attr.is_global = 1;
    real.ah_attr.grh.hop_limit = 1;
    real.ah_attr.grh.sgid_index = 1;
    ibv_query_gid(pair->context, real.ah_attr.port_num, 1, &real.ah_attr.grh.dgid);
  }
  return __real_ibv_modify_qp(pair, &real, mask);
}

int __wrap_rdma_connect(rdma_cm_id* id, rdma_conn_param* asked) {
  return may_connect(id, *asked, false) ? __real_rdma_connect(id, asked) : invalid(-1);
}

int __wrap_rdma_accept(rdma_cm_id* id, rdma_conn_param* asked) {
  return may_connect(id, *asked, true) ? __real_rdma_accept(id, asked) : invalid(-1);
}

int __wrap_rdma_disconnect(rdma_cm_id* id) {
  ibv_qp* const pair = id->qp;
  with_ledger([&](Ledger& card) {
    card.pairs.at(pair->qp_num).connected = false;
    if (card.profile.iwarp) id->qp = nullptr;  // There, disconnecting leaves the queue pair going.
  });
  const int result = __real_rdma_disconnect(id);
  id->qp = pair;
  return result;
}

int __wrap_rdma_get_cm_event(rdma_event_channel* channel, rdma_cm_event** event) {
  if (__real_rdma_get_cm_event(channel, event) != 0) return -1;
  const std::scoped_lock lock(mutex);
  link_events.insert(*event);
  if ((*event)->event == RDMA_CM_EVENT_CONNECT_REQUEST) {
    requests[(*event)->id] = (*event)->param.conn;
  }
  return 0;
}

int __wrap_rdma_ack_cm_event(rdma_cm_event* event) {
  {
    const std::scoped_lock lock(mutex);
    link_events.erase(event);
  }
  return __real_rdma_ack_cm_event(event);
}

int __wrap_rdma_destroy_id(rdma_cm_id* id) {
  const bool valid = with_ledger([&](Ledger& card) {
    const auto names_it = [&](const rdma_cm_event* event) {
      return event->id == id || event->listen_id == id;
    };
    requests.erase(id);
    return card.require(id->qp == nullptr, Fault::DestroyedOutOfOrder) &&
           card.require(std::ranges::none_of(link_events, names_it), Fault::UnacknowledgedEvent);
  });
  return valid ? __real_rdma_destroy_id(id) : invalid(-1);
}

}  // extern "C"

}  // namespace rdmalib::verbs::test
