#include "rdmalib/transport/verbs/handles.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/resource.h>
#include <unistd.h>

#include <cerrno>
#include <mutex>

#include "base/os/fork.hpp"
#include "base/text.hpp"
#include "rdmalib/out_of_memory.hpp"

namespace rdmalib::verbs {
namespace {

/// Made when this process, or an ancestor, first used verbs.
const base::ForkMark& first_use() {
  static const base::ForkMark mark;
  return mark;
}

}  // namespace

void prepare_process() {
  static std::once_flag once;
  std::call_once(once, [] {
    // This fails if other code has registered memory already, which is then its choice to make.
    if (ibv_is_fork_initialized() == IBV_FORK_DISABLED) ibv_fork_init();
  });
  if (inherited()) {
    throw TransportError(Cause::Unavailable,
                         "cannot use verbs in a forked child of a process that has used it "
                         "(fork earlier, or exec after the fork)");
  }
}

bool inherited() { return first_use().inherited(); }

void Release::operator()(rdma_event_channel* channel) const {
  if (!inherited()) rdma_destroy_event_channel(channel);
}

void Release::operator()(rdma_cm_id* id) const {
  if (inherited()) return;
  if (id->qp != nullptr) rdma_destroy_qp(id);
  rdma_destroy_id(id);
}

void Release::operator()(ibv_qp* pair) const {
  if (!inherited()) ibv_destroy_qp(pair);
}

void Release::operator()(ibv_td* domain) const {
  if (!inherited()) ibv_dealloc_td(domain);
}

void Release::operator()(ibv_pd* domain) const {
  if (!inherited()) ibv_dealloc_pd(domain);
}

void Release::operator()(ibv_mr* region) const {
  if (!inherited()) ibv_dereg_mr(region);
}

void Release::operator()(ibv_comp_channel* channel) const {
  if (!inherited()) ibv_destroy_comp_channel(channel);
}

void Release::operator()(ibv_cq* queue) const {
  if (!inherited()) ibv_destroy_cq(queue);
}

void throw_error(Cause cause, std::string_view action, int code) {
  throw TransportError(cause, fmt::format("cannot {}: {}", action, base::errno_text(code)));
}

// The kernel says EPERM when the limit is 0.
bool is_out_of_memory(int code) { return code == ENOMEM || code == EPERM; }

void throw_cannot_pin(std::string_view what) {
  rlimit limit{};
  if (::getrlimit(RLIMIT_MEMLOCK, &limit) == 0 && limit.rlim_cur != RLIM_INFINITY) {
    throw OutOfMemory(
        fmt::format("cannot pin {}: the locked-memory limit is {} (raise it with ulimit -l)", what,
                    base::format_size(limit.rlim_cur)));
  }
  throw OutOfMemory(fmt::format(
      "cannot pin {}: there is no locked-memory limit, but the kernel or the RDMA device has no "
      "room for it",
      what));
}

void throw_cannot_create(std::string_view what) {
  const int code = errno;
  if (is_out_of_memory(code)) throw_cannot_pin(what);
  throw_error(Cause::Unavailable, fmt::format("create {}", what), code);
}

ibv_port_attr query_port(ibv_context* context, std::uint8_t port) {
  ibv_port_attr attributes{};
  if (const int code = ibv_query_port(context, port, &attributes); code != 0) {
    throw_error(Cause::Unavailable,
                fmt::format("query port {} of {}", port, ibv_get_device_name(context->device)),
                code);
  }
  return attributes;
}

void make_nonblocking(int descriptor) {
  const int flags = ::fcntl(descriptor, F_GETFL);
  if (flags < 0 || ::fcntl(descriptor, F_SETFL, flags | O_NONBLOCK) != 0) {
    throw_error(Cause::Unavailable, "make an RDMA event channel non-blocking", errno);
  }
}

}  // namespace rdmalib::verbs
