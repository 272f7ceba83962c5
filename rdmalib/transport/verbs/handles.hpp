#pragma once

#include <infiniband/verbs.h>
#include <rdma/rdma_cma.h>

#include <memory>
#include <string_view>

#include "rdmalib/transport/connection.hpp"

namespace rdmalib::verbs {

using Cause = TransportError::Cause;

/// Call before anything else in rdma-core. Throws if this process cannot use verbs.
void prepare_process();

/// Whether this is a forked child of the process that made the verbs objects. The two share the
/// kernel's objects, so whatever the child destroyed would be gone for the parent too.
bool inherited();

/// Destroys a verbs object, or abandons it in a forked child.
struct Release {
  void operator()(rdma_event_channel* channel) const;
  void operator()(rdma_cm_id* id) const;
  void operator()(ibv_qp* pair) const;
  void operator()(ibv_td* domain) const;
  void operator()(ibv_pd* domain) const;
  void operator()(ibv_mr* region) const;
  void operator()(ibv_comp_channel* channel) const;
  void operator()(ibv_cq* queue) const;
};

template <class Object>
using Owned = std::unique_ptr<Object, Release>;

/// Throws TransportError with the message "cannot <action>: <what `code` means>".
[[noreturn]] void throw_error(Cause cause, std::string_view action, int code);

/// Whether a verb that pins memory failed with `code` for lack of it.
bool is_out_of_memory(int code);

/// Throws OutOfMemory, naming the locked-memory limit and its value.
[[noreturn]] void throw_cannot_pin(std::string_view what);

/// Throws for errno after a failure to create `what`: OutOfMemory or TransportError.
[[noreturn]] void throw_cannot_create(std::string_view what);

template <class Object>
Owned<Object> created(Object* object, std::string_view what) {
  if (object == nullptr) throw_cannot_create(what);
  return Owned<Object>(object);
}

void make_nonblocking(int descriptor);

ibv_port_attr query_port(ibv_context* context, std::uint8_t port);

}  // namespace rdmalib::verbs
