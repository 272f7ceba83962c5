#include "rdmalib/transport/verbs/queue_pair.hpp"

#include <fmt/core.h>
#include <sys/epoll.h>

#include <algorithm>
#include <array>
#include <cerrno>

namespace rdmalib::verbs {
namespace {

constexpr std::uint32_t smallest_send_depth = 2;

std::uint32_t clamp_limit(int limit, std::uint32_t wanted) {
  return std::min(static_cast<std::uint32_t>(std::max(limit, 1)), wanted);
}

/// Each request can complete, if only as a flush, so the queue has room for all of them.
Owned<ibv_cq> create_completion_queue(const Device& device, ibv_comp_channel& notifications) {
  make_nonblocking(notifications.fd);
  const int depth = device.limits().max_qp_wr;
  const auto size =
      clamp_limit(depth, wanted_send_depth) + clamp_limit(depth, wanted_receive_depth);
  // Connections take turns at the device's interrupts.
  const int vector = notifications.fd % std::max(device.context()->num_comp_vectors, 1);
  return created(
      ibv_create_cq(device.context(), static_cast<int>(size), nullptr, &notifications, vector),
      "an RDMA completion queue");
}

std::uint32_t max_transfer_of(const Device& device, std::uint8_t port) {
  ibv_port_attr attributes{};
  if (const int code = ibv_query_port(device.context(), port, &attributes); code != 0) {
    throw_error(Cause::Unavailable, fmt::format("query port {} of {}", port, device.name()), code);
  }
  // A scatter entry cannot hold 2 GiB on every card, and some iWARP drivers report no limit.
  constexpr std::uint32_t largest = 1U << 30;
  return attributes.max_msg_sz == 0 ? largest : std::min(attributes.max_msg_sz, largest);
}

/// Whether this is a connection request that its sender has withdrawn. Leaves errno alone.
bool is_abandoned(rdma_cm_id& id) {
  const int code = errno;
  ibv_qp_attr attributes{};
  attributes.qp_state = IBV_QPS_INIT;
  int mask = 0;
  const bool abandoned = rdma_init_qp_attr(&id, &attributes, &mask) != 0;
  errno = code;
  return abandoned;
}

/// No attribute tells the inline size, nor how deep a queue with that size may be, so this asks for
/// less until the device agrees. Returns what was granted, but no more than was wanted.
ibv_qp_cap negotiate_queue_pair(const Device& device, rdma_cm_id& id, ibv_cq& completions,
                                ibv_qp_cap wanted) {
  for (; wanted.max_send_wr >= smallest_send_depth; wanted.max_send_wr /= 2) {
    for (const std::uint32_t inline_size : {wanted_inline_size, 128U, 96U, 64U, 48U, 0U}) {
      ibv_qp_init_attr request{};
      request.send_cq = &completions;
      request.recv_cq = &completions;
      request.qp_type = IBV_QPT_RC;
      request.cap = wanted;
      request.cap.max_inline_data = inline_size;
      if (rdma_create_qp(&id, device.protection_domain(), &request) == 0) {
        wanted.max_inline_data = std::min(request.cap.max_inline_data, wanted_inline_size);
        return wanted;
      }
      if (is_abandoned(id)) throw TransportError(Cause::Disconnected, "the peer has given up");
    }
  }
  throw_cannot_create("an RDMA queue pair");
}

Shape create_queue_pair(const Device& device, rdma_cm_id& id, ibv_cq& completions) {
  const ibv_device_attr& limits = device.limits();
  ibv_qp_cap wanted{};
  wanted.max_send_wr = clamp_limit(limits.max_qp_wr, wanted_send_depth);
  wanted.max_recv_wr = clamp_limit(limits.max_qp_wr, wanted_receive_depth);
  wanted.max_send_sge = clamp_limit(limits.max_sge, wanted_scatter_entries);
  wanted.max_recv_sge = 1;
  if (wanted.max_recv_wr <= ring_slots) {
    throw TransportError(
        Cause::Unavailable,
        fmt::format("cannot use {}: its queues hold {} requests, and {} are needed", device.name(),
                    limits.max_qp_wr, ring_slots + 1));
  }
  const ibv_qp_cap granted = negotiate_queue_pair(device, id, completions, wanted);
  return {.send_depth = granted.max_send_wr,
          .receive_depth = granted.max_recv_wr,
          .write_entries = granted.max_send_sge,
          .read_entries = clamp_limit(limits.max_sge_rd, granted.max_send_sge),
          .inline_size = granted.max_inline_data,
          .max_transfer = max_transfer_of(device, id.port_num)};
}

}  // namespace

PinnedSlots::PinnedSlots(const Device& device, unsigned flags)
    : pages_(Mapping::anonymous(ring_size)), region_(device.pin({data(), ring_size}, flags)) {
  if (!region_) throw_cannot_create("a registered ring of slots");
}

QueuePair::QueuePair(Link link)
    : device_(Device::of(link.id->verbs)),
      notifications_(
          created(ibv_create_comp_channel(device_->context()), "an RDMA completion channel")),
      completions_(create_completion_queue(*device_, *notifications_)),
      ring_(*device_, IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE),
      staging_(*device_, IBV_ACCESS_LOCAL_WRITE),
      link_(std::move(link)),
      shape_(create_queue_pair(*device_, *link_.id, *completions_)),
      mailbox_(*device_, *link_.id, *completions_),
      watcher_(::epoll_create1(EPOLL_CLOEXEC)) {
  if (!watcher_) throw_cannot_create("an epoll descriptor");
  add_to_watcher(notifications_->fd, Source::Completions);
  add_to_watcher(link_.channel->fd, Source::Link);
  add_to_watcher(device_->context()->async_fd, Source::Device);
  add_to_watcher(mailbox_.descriptor(), Source::Mailbox);

  // 4.096 µs × 2^17 for each of eight tries: a transfer to a dead host fails after about 4 s. A
  // kernel without this option keeps the route's own timeout.
  std::uint8_t timeout = 17;
  rdma_set_option(id(), RDMA_OPTION_ID, RDMA_OPTION_ID_ACK_TIMEOUT, &timeout, sizeof timeout);
}

void QueuePair::add_to_watcher(int descriptor, Source source) {
  epoll_event wanted{.events = EPOLLIN, .data = {.u32 = static_cast<std::uint32_t>(source)}};
  if (::epoll_ctl(watcher_.get(), EPOLL_CTL_ADD, descriptor, &wanted) != 0) {
    throw_error(Cause::Unavailable, "watch an RDMA event channel", errno);
  }
}

std::optional<TransportError> QueuePair::watch(Deadline deadline) {
  return consume_events(deadline == Deadline{} ? 0 : milliseconds_until(deadline), true);
}

std::optional<TransportError> QueuePair::check_health() { return consume_events(0, false); }

std::optional<TransportError> QueuePair::consume_events(int timeout_ms, bool with_notifications) {
  std::array<epoll_event, 4> ready{};
  const int count = ::epoll_wait(watcher_.get(), ready.data(), ready.size(), timeout_ms);
  bool has_mail = false;
  bool has_link_events = false;
  for (const epoll_event& event :
       std::span(ready).first(static_cast<std::size_t>(std::max(count, 0)))) {
    const auto source = static_cast<Source>(event.data.u32);
    if (source == Source::Completions && with_notifications) consume_notifications();
    if (source == Source::Device) device_->route_events();
    has_mail |= source == Source::Device || source == Source::Mailbox;
    has_link_events |= source == Source::Link;
  }
  // The device's word comes first, since a disconnection may only follow from it.
  std::optional<TransportError> error = has_mail ? consume_mail() : std::nullopt;
  return error || !has_link_events ? error : consume_link_events();
}

int QueuePair::arm() {
  ++armings_;
  return ibv_req_notify_cq(completions_.get(), 0);
}

// There is at most one for each arming, and knowing that saves the read that would find none.
void QueuePair::consume_notifications() {
  ibv_cq* queue = nullptr;
  void* context = nullptr;
  for (unsigned left = std::max(std::exchange(armings_, 0), 1U); left != 0; --left) {
    if (ibv_get_cq_event(notifications_.get(), &queue, &context) != 0) return;
    ibv_ack_cq_events(queue, 1);
  }
}

std::optional<TransportError> QueuePair::consume_link_events() {
  try {
    while (const auto event = next_event(link_events(), Deadline{})) {
      if (event->type == RDMA_CM_EVENT_ESTABLISHED || event->type == RDMA_CM_EVENT_ADDR_CHANGE) {
        continue;
      }
      return TransportError(Cause::Disconnected,
                            event->type == RDMA_CM_EVENT_DISCONNECTED
                                ? "the peer closed the connection or died"
                                : fmt::format("the connection was lost ({})", describe(*event)));
    }
  } catch (const TransportError& error) {
    return error;
  }
  return std::nullopt;
}

std::optional<TransportError> QueuePair::consume_mail() {
  const std::uint64_t events = mailbox_.take();
  if ((events & Mailbox::bit(IBV_EVENT_COMM_EST)) != 0) rdma_notify(id(), IBV_EVENT_COMM_EST);
  for (const ibv_event_type type :
       {IBV_EVENT_DEVICE_FATAL, IBV_EVENT_CQ_ERR, IBV_EVENT_QP_ACCESS_ERR, IBV_EVENT_QP_REQ_ERR,
        IBV_EVENT_QP_FATAL}) {
    if ((events & Mailbox::bit(type)) == 0) continue;
    return TransportError(
        type == IBV_EVENT_QP_ACCESS_ERR ? Cause::AccessDenied : Cause::Disconnected,
        fmt::format("{} ended the connection: {}", device_->name(), ibv_event_type_str(type)));
  }
  return std::nullopt;
}

// Either step may find that the device or the peer has taken it already.
void QueuePair::cut() {
  rdma_disconnect(id());
  // On iWARP a disconnection alone lets transfers finish.
  ibv_qp_attr state{};
  state.qp_state = IBV_QPS_ERR;
  ibv_modify_qp(id()->qp, &state, IBV_QP_STATE);
  mailbox_.ring();
}

}  // namespace rdmalib::verbs
