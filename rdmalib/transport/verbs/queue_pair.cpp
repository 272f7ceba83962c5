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
std::uint32_t completions_needed(const Device& device) {
  const int depth = device.limits().max_qp_wr;
  return clamp_limit(depth, wanted_send_depth) + clamp_limit(depth, wanted_receive_depth);
}

std::uint32_t max_transfer_of(const ibv_port_attr& attributes) {
  // A scatter entry cannot hold 2 GiB on every card, and some iWARP drivers report no limit.
  constexpr std::uint32_t largest = 1U << 30;
  return attributes.max_msg_sz == 0 ? largest : std::min(attributes.max_msg_sz, largest);
}

/// No attribute tells the inline size, nor how deep a queue with that size may be, so this asks for
/// less until the device agrees. Leaves in `wanted` what was granted, but no more than was wanted.
ibv_qp* negotiate_queue_pair(Link& link, ibv_pd* domain, ibv_cq& completions, ibv_qp_cap& wanted) {
  for (; wanted.max_send_wr >= smallest_send_depth; wanted.max_send_wr /= 2) {
    for (const std::uint32_t inline_size : {wanted_inline_size, 128U, 96U, 64U, 48U, 0U}) {
      ibv_qp_init_attr request{};
      request.send_cq = &completions;
      request.recv_cq = &completions;
      request.qp_type = IBV_QPT_RC;
      request.cap = wanted;
      request.cap.max_inline_data = inline_size;
      if (ibv_qp* pair = link.create_queue_pair(domain, request)) {
        wanted.max_inline_data = std::min(request.cap.max_inline_data, wanted_inline_size);
        return pair;
      }
    }
  }
  throw_cannot_create("an RDMA queue pair");
}

}  // namespace

PinnedSlots::PinnedSlots(const Device& device, unsigned flags)
    : pages_(base::Mapping::anonymous(ring_size)), region_(device.pin({data(), ring_size}, flags)) {
  if (!region_) throw_cannot_create("a registered ring of slots");
}

QueuePair::QueuePair(std::unique_ptr<Link> link)
    : device_(Device::of(link->context())),
      thread_domain_(*device_),
      completions_(*device_, thread_domain_, completions_needed(*device_)),
      ring_(*device_, IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE),
      staging_(*device_, IBV_ACCESS_LOCAL_WRITE),
      link_(std::move(link)),
      shape_(create()),
      async_events_(*device_, *pair_, *completions_.get()),
      watcher_(::epoll_create1(EPOLL_CLOEXEC)) {
  if (!watcher_) throw_cannot_create("an epoll descriptor");
  add_to_watcher(completions_.descriptor(), Source::Completions);
  add_to_watcher(link_->descriptor(), Source::Link);
  add_to_watcher(async_events_.descriptor(), Source::AsyncEvents);
}

QueueSizes QueuePair::create() {
  const Device& device = *device_;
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
  ibv_qp_cap granted = wanted;
  pair_ = negotiate_queue_pair(*link_, thread_domain_.protection_domain(), *completions_.get(),
                               granted);
  return {.send_depth = granted.max_send_wr,
          .receive_depth = granted.max_recv_wr,
          .write_entries = granted.max_send_sge,
          .read_entries = clamp_limit(limits.max_sge_rd, granted.max_send_sge),
          .inline_size = granted.max_inline_data,
          .max_transfer = max_transfer_of(query_port(device.context(), link_->port()))};
}

void QueuePair::add_to_watcher(int descriptor, Source source) {
  epoll_event wanted{.events = EPOLLIN, .data = {.u32 = static_cast<std::uint32_t>(source)}};
  if (::epoll_ctl(watcher_.get(), EPOLL_CTL_ADD, descriptor, &wanted) != 0) {
    throw_error(Cause::Unavailable, "watch an RDMA event channel", errno);
  }
}

std::optional<TransportError> QueuePair::watch(base::Deadline deadline) {
  return consume_events(deadline == base::Deadline{} ? 0 : base::milliseconds_until(deadline),
                        true);
}

std::optional<TransportError> QueuePair::check_health() {
  device_->route_events();
  return consume_events(0, false);
}

std::optional<TransportError> QueuePair::consume_events(int timeout_ms, bool with_notifications) {
  std::array<epoll_event, 3> ready{};
  const int count = ::epoll_wait(watcher_.get(), ready.data(), ready.size(), timeout_ms);
  bool has_mail = false;
  bool has_link_events = false;
  for (const epoll_event& event :
       std::span(ready).first(static_cast<std::size_t>(std::max(count, 0)))) {
    const auto source = static_cast<Source>(event.data.u32);
    if (source == Source::Completions && with_notifications) completions_.consume_notifications();
    has_mail |= source == Source::AsyncEvents;
    has_link_events |= source == Source::Link;
  }
  // The device's events come first, since a disconnection may be just their consequence.
  if (has_link_events) device_->route_events();
  std::optional<TransportError> error = has_mail || has_link_events ? consume_mail() : std::nullopt;
  return error || !has_link_events ? error : link_->consume_events();
}

std::optional<TransportError> QueuePair::consume_mail() {
  const std::uint64_t events = async_events_.take();
  if ((events & AsyncEvents::bit(IBV_EVENT_COMM_EST)) != 0) link_->on_early_packet();
  for (const ibv_event_type type :
       {IBV_EVENT_DEVICE_FATAL, IBV_EVENT_CQ_ERR, IBV_EVENT_QP_ACCESS_ERR, IBV_EVENT_QP_REQ_ERR,
        IBV_EVENT_QP_FATAL}) {
    if ((events & AsyncEvents::bit(type)) == 0) continue;
    return TransportError(
        type == IBV_EVENT_QP_ACCESS_ERR ? Cause::AccessDenied : Cause::Disconnected,
        fmt::format("{} ended the connection: {}", device_->name(), ibv_event_type_str(type)));
  }
  return std::nullopt;
}

// Either step may find that the device or the peer has taken it already.
void QueuePair::cut() {
  link_->disconnect();
  // On iWARP, and without rdma_cm, a disconnection alone lets transfers finish.
  ibv_qp_attr state{};
  state.qp_state = IBV_QPS_ERR;
  ibv_modify_qp(pair_, &state, IBV_QP_STATE);
  async_events_.ring();
}

}  // namespace rdmalib::verbs
