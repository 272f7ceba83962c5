// The linker's --wrap sends this program's calls of each function F to __wrap_F, and __real_F is
// rdma-core's. The data path is inline and goes through the context's table, which is patched.
#include "tests/verbs/strict_card.hpp"

#include <gtest/gtest.h>
#include <rdma/rdma_cma.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>

#include <algorithm>
#include <mutex>
#include <optional>

#include "rdmalib/os/descriptor.hpp"
#include "tests/verbs/ledger.hpp"

extern "C" {
decltype(epoll_ctl) __real_epoll_ctl;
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

/// The patched context as it was.
struct Original {
  ibv_context* context = nullptr;
  ibv_context_ops operations{};
  decltype(verbs_context::query_port) query_port = nullptr;
  ibv_transport_type transport{};
};

std::mutex mutex;
std::optional<Ledger> ledger;
Original original;
Descriptor script_bell;
std::set<rdma_cm_event*> link_events;
std::map<rdma_cm_id*, rdma_conn_param> requests;
bool fork_safe = false;

/// Runs `check` under the lock, unless no card exists. Returns what it does, or true.
template <class Check>
bool with_ledger(Check check) {
  const int code = errno;
  const std::scoped_lock lock(mutex);
  bool passed = true;
  if constexpr (std::is_void_v<decltype(check(*ledger))>) {
    if (ledger) check(*ledger);
  } else {
    passed = !ledger || check(*ledger);
  }
  errno = code;
  return passed;
}

template <class Result>
Result invalid(Result result) {
  errno = EINVAL;
  return result;
}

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
  const int code = original.query_port(context, port, limits, size);
  with_ledger([&](Ledger& card) {
    limits->max_msg_sz = card.profile.max_msg_sz =
        std::min(limits->max_msg_sz, card.profile.max_msg_sz);
  });
  return code;
}

void patch(ibv_context* context, const Profile& profile) {
  if (original.context != nullptr) return;
  original = {context, context->ops, verbs_get_ctx(context)->query_port,
              context->device->transport_type};
  context->ops.post_send = post_send;
  context->ops.post_recv = post_recv;
  context->ops.poll_cq = poll_cq;
  verbs_get_ctx(context)->query_port = query_port;
  if (profile.iwarp) context->device->transport_type = IBV_TRANSPORT_IWARP;
}

void unpatch() {
  ibv_context* context = std::exchange(original.context, nullptr);
  if (context == nullptr) return;
  context->ops = original.operations;
  verbs_get_ctx(context)->query_port = original.query_port;
  context->device->transport_type = original.transport;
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
  script_bell = own(::eventfd(0, EFD_SEMAPHORE | EFD_NONBLOCK | EFD_CLOEXEC), "create an eventfd");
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
    card.require(card.domains.empty() && card.queues.empty(), Fault::Leaked);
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
  const int code = __real_ibv_dealloc_pd(domain);
  with_ledger([&](Ledger& card) {
    if (card.require(code == 0, Fault::DestroyedOutOfOrder)) card.domains.erase(domain);
  });
  return code;
}

int __wrap_ibv_query_device(ibv_context* context, ibv_device_attr* limits) {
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
  if (queue != nullptr) with_ledger([&](Ledger& card) { card.queues[queue] = {.room = size}; });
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
    const bool scripted = card.profile.scripted_events && original.context != nullptr;
    if (scripted && descriptor == original.context->async_fd) descriptor = script_bell.get();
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

int __wrap_rdma_create_qp(rdma_cm_id* id, ibv_pd* domain, ibv_qp_init_attr* wish) {
  const ibv_qp_cap asked = wish->cap;
  const bool valid = with_ledger([&](const Ledger& card) {
    const Profile& profile = card.profile;
    return asked.max_inline_data <= profile.max_inline &&
           asked.max_send_wr <= profile.max_send_wr &&
           std::cmp_less_equal(std::max(asked.max_send_wr, asked.max_recv_wr), profile.max_qp_wr) &&
           std::cmp_less_equal(asked.max_send_sge, profile.max_sge);
  });
  if (!valid) return invalid(-1);
  if (__real_rdma_create_qp(id, domain, wish) != 0) return -1;
  with_ledger([&](Ledger& card) {
    wish->cap = asked;  // Soft-RoCE rounds up, and a card need not.
    Ledger::Pair& pair = card.pairs[id->qp->qp_num];
    pair.cap = asked;
    pair.queue = wish->send_cq;
    pair.requests.resize(asked.max_send_wr);
    const auto left_for_sends = card.queues.at(wish->send_cq).room -= asked.max_send_wr;
    const auto left_for_receives = card.queues.at(wish->recv_cq).room -= asked.max_recv_wr;
    card.require(std::min(left_for_sends, left_for_receives) >= 0, Fault::CompletionQueueTooSmall);
  });
  return 0;
}

void __wrap_rdma_destroy_qp(rdma_cm_id* id) {
  with_ledger([&](Ledger& card) {
    card.require(!card.pairs.at(id->qp->qp_num).connected, Fault::DestroyedWhileConnected);
    card.pairs.erase(id->qp->qp_num);
  });
  __real_rdma_destroy_qp(id);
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
