#include "rdmalib/transport/verbs/device.hpp"

#include <fmt/core.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>

#include <cerrno>
#include <map>

#include "base/os/locks.hpp"
#include "base/os/signals.hpp"
#include "base/text.hpp"
#include "rdmalib/transport/socket/wake_set.hpp"

namespace rdmalib::verbs {
namespace {

// Above the device's 32 bits, the key of a region under 2 GiB holds a flag and the low bits of the
// region's end. For an address inside the region those tell exactly how much room is left.
constexpr int end_shift = 32;
constexpr std::uint64_t end_mask = (std::uint64_t{1} << 31) - 1;
constexpr std::uint64_t knows_end = std::uint64_t{1} << 63;

std::uint64_t end_bits(base::MutableBytes bytes) {
  if (bytes.size() > end_mask) return 0;
  return knows_end | ((base::address_of(bytes.data()) + bytes.size()) & end_mask) << end_shift;
}

}  // namespace

bool overruns(RemoteAddress remote, std::uint64_t size) {
  return (remote.key & knows_end) != 0 &&
         size > (((remote.key >> end_shift) - remote.address) & end_mask);
}

AsyncEvents::AsyncEvents(Device& device, const ibv_qp& pair, const ibv_cq& queue)
    : device_(device),
      pair_(&pair),
      queue_(&queue),
      bell_(::eventfd(0, EFD_NONBLOCK | EFD_CLOEXEC)) {
  if (!bell_) throw_cannot_create("an eventfd");
  const base::Lock lock(device_.mutex_);
  device_.start_watching();
  device_.mailboxes_.push_back(this);
}

AsyncEvents::~AsyncEvents() {
  if (inherited()) return;  // A thread that the fork left behind may hold the lock.
  const base::Lock lock(device_.mutex_);
  std::erase(device_.mailboxes_, this);
}

void AsyncEvents::ring() const { ::eventfd_write(bell_.get(), 1); }

void AsyncEvents::post(const ibv_async_event& event) {
  switch (event.event_type) {
    case IBV_EVENT_QP_FATAL:
    case IBV_EVENT_QP_REQ_ERR:
    case IBV_EVENT_QP_ACCESS_ERR:
    case IBV_EVENT_COMM_EST:
      if (event.element.qp != pair_) return;
      break;
    case IBV_EVENT_CQ_ERR:
      if (event.element.cq != queue_) return;
      break;
    case IBV_EVENT_DEVICE_FATAL:
      break;
    default:  // A port that goes down may come back before the retries run out.
      return;
  }
  events_ |= bit(event.event_type);
  ring();
}

std::uint64_t AsyncEvents::take() {
  eventfd_t rings = 0;
  ::eventfd_read(bell_.get(), &rings);
  return events_.exchange(0);
}

VerbsRegion::VerbsRegion(const Memory& memory, std::shared_ptr<Device> device, Owned<ibv_mr> local,
                         Owned<ibv_mr> exposed)
    : Region(memory),
      device_(std::move(device)),
      local_(std::move(local)),
      exposed_(std::move(exposed)),
      remote_start_{base::address_of(memory.bytes.data()), end_bits(memory.bytes)} {
  if (!local_) return;
  local_key_ = local_->lkey;
  remote_start_.key |= (exposed_ ? exposed_ : local_)->rkey;
}

std::shared_ptr<Device> Device::of(ibv_context* context) {
  static base::Mutex mutex;
  static std::map<ibv_context*, std::weak_ptr<Device>> devices;
  const base::Lock lock(mutex);
  std::shared_ptr<Device> device = devices[context].lock();
  if (!device) {
    device = std::make_shared<Device>(context);
    devices[context] = device;
  }
  return device;
}

Device::Device(ibv_context* context)
    : domain_(created(ibv_alloc_pd(context), "an RDMA protection domain")),
      is_iwarp_(context->device->transport_type == IBV_TRANSPORT_IWARP) {
  if (const int code = ibv_query_device(context, &limits_); code != 0) {
    throw_error(Cause::Unavailable, "query the RDMA device " + name(), code);
  }
  make_nonblocking(context->async_fd);
  stop_ = make_bell();
  events_ = make_wake_set(stop_, EPOLLIN);
  epoll_event wanted{EPOLLIN, {.u64 = 1}};
  if (::epoll_ctl(events_.get(), EPOLL_CTL_ADD, context->async_fd, &wanted) != 0) {
    base::throw_errno("watch an RDMA device");
  }
}

/// A lease must recover even when no thread can be had. Until one can, a connection reads the
/// events itself whenever it polls in vain or hears from its link.
void Device::start_watching() {
  if (watcher_) return;
  const base::BlockedSignals blocked;
  try {
    watcher_ = std::make_unique<std::thread>([this] { watch_events(); });
  } catch (const std::system_error&) {
    // The next connection tries again.
  }
}

Device::~Device() {
  if (inherited()) {
    [[maybe_unused]] const std::thread* in_the_parent = watcher_.release();
    return;
  }
  rdmalib::ring(stop_);
  if (watcher_) watcher_->join();
}

/// A device that has been removed hangs up after its last event.
void Device::watch_events() {
  ::pthread_setname_np(::pthread_self(), "rfaas-device");
  while (true) {
    epoll_event event{};
    if (::epoll_wait(events_.get(), &event, 1, -1) != 1) {
      if (errno == EINTR) continue;
      return;
    }
    if (event.data.u64 == 0) return;
    route_events();
    if ((event.events & (EPOLLHUP | EPOLLERR)) != 0) return;
  }
}

unsigned Device::access_flags(Access access) const {
  unsigned flags = 0;
  if (allows(access, Access::LocalWrite)) flags |= IBV_ACCESS_LOCAL_WRITE;
  if (allows(access, Access::RemoteRead)) flags |= IBV_ACCESS_REMOTE_READ;
  if (allows(access, Access::RemoteWrite)) {
    flags |= IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE;
  }
  if (allows(access, Access::RemoteAtomic)) {
    flags |= IBV_ACCESS_LOCAL_WRITE;
    if (has_atomics()) flags |= IBV_ACCESS_REMOTE_ATOMIC;
  } else {
    // PCIe may then reorder the device's writes, which some processors need for full bandwidth. A
    // completion still makes them visible. A kernel or a device that lacks this ignores it.
    flags |= IBV_ACCESS_RELAXED_ORDERING;
  }
  return flags;
}

Owned<ibv_mr> Device::pin(base::MutableBytes bytes, unsigned flags) const {
  Owned<ibv_mr> region(ibv_reg_mr_iova2(domain_.get(), bytes.data(), bytes.size(),
                                        base::address_of(bytes.data()), flags));
  const int code = errno;
  if (region || code == EFAULT || code == EOPNOTSUPP) return region;
  const std::string size = base::format_size(bytes.size());
  if (is_out_of_memory(code)) throw_cannot_pin(size);
  throw_error(Cause::Unavailable, fmt::format("register {} with {}", size, name()), code);
}

std::unique_ptr<Region> Device::register_memory(const Memory& memory) {
  if (inherited()) prepare_process();
  Owned<ibv_mr> local;
  Owned<ibv_mr> exposed;
  if (!memory.bytes.empty()) {
    // On iWARP a read's answer arrives as a remote write. The key that peers are given must not
    // allow more for that, so such a region is registered twice.
    const unsigned flags = access_flags(memory.access);
    const bool is_sink = is_iwarp_ && (flags & IBV_ACCESS_LOCAL_WRITE) != 0;
    const unsigned local_flags = is_sink ? flags | IBV_ACCESS_REMOTE_WRITE : flags;
    local = pin(memory.bytes, local_flags);
    if (!local) return nullptr;
    if (local_flags != flags) {
      exposed = pin(memory.bytes, flags);
      if (!exposed) return nullptr;
    }
  }
  return std::make_unique<VerbsRegion>(memory, std::static_pointer_cast<Device>(shared_from_this()),
                                       std::move(local), std::move(exposed));
}

void Device::route_events() {
  const base::Lock lock(mutex_);
  ibv_async_event event{};
  while (ibv_get_async_event(context(), &event) == 0) {
    for (AsyncEvents* async_events : mailboxes_) async_events->post(event);
    ibv_ack_async_event(&event);
  }
}

}  // namespace rdmalib::verbs
