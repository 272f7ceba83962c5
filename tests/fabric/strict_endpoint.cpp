// The strict provider's endpoints. A write or a read waits until the completion queue is next read,
// so messages overtake it, and then the newest goes first. Completions come newest first too.

#include <rdma/fi_cm.h>
#include <rdma/fi_rma.h>

#include <algorithm>
#include <cstring>
#include <fstream>
#include <map>
#include <vector>

#include "tests/fabric/strict.hpp"

namespace strict {

struct Operation {
  std::uint64_t kind;  ///< FI_SEND, FI_RECV, FI_WRITE or FI_READ.
  const iovec* callers_vectors;
  void** callers_descriptors;
  std::vector<iovec> vectors;
  std::vector<void*> descriptors;
  fi_addr_t peer = 0;
  fi_rma_iov remote{};
};

struct Queue : fid_cq {
  fid_cq* real;
  Endpoint* endpoint;
};

struct Endpoint : fid_ep {
  Domain* domain;
  fid_ep* real;
  Queue* queue;
  std::map<void*, Operation> operations;  ///< By context.
  std::vector<void*> held;
  unsigned posts;
  bool busy;
};

Endpoint* endpoint_of(fid* id) { return &object_of<Endpoint, fid_ep>(id); }

namespace {

constexpr unsigned char scribble = 0xA5;

std::size_t context_size(const Profile& profile) {
  if ((profile.mode & FI_CONTEXT2) != 0) return sizeof(fi_context2);
  return (profile.mode & FI_CONTEXT) != 0 ? sizeof(fi_context) : 0;
}

bool is_busy(Endpoint& endpoint) {
  const unsigned every = endpoint.domain->profile->busy_every;
  endpoint.busy = endpoint.busy || (every != 0 && ++endpoint.posts % every == 0);
  return endpoint.busy;
}

void check_local(Endpoint& endpoint, const iovec& piece, void* descriptor, std::uint64_t kind) {
  Domain& domain = *endpoint.domain;
  const std::lock_guard lock(domain.mutex);
  auto* region = static_cast<Region*>(descriptor);
  demand(domain.regions.contains(region) && region->real != nullptr,
         "local memory has the descriptor of an enabled region");
  const auto* start = static_cast<const char*>(region->range.iov_base);
  const auto* at = static_cast<const char*>(piece.iov_base);
  demand(at >= start && at + piece.iov_len <= start + region->range.iov_len &&
             (region->access & kind) != 0,
         "local memory lies in its region, which allows the operation");
  demand(!domain.has(FI_MR_ENDPOINT) || region->endpoint == &endpoint,
         "a region serves only the endpoint that it is bound to");
}

/// Checks an operation, and keeps it until it completes if `forward` takes it.
template <class Forward>
ssize_t begin(Endpoint& endpoint, std::uint64_t kind, const iovec* vectors, void** descriptors,
              std::size_t count, void* context, Forward forward) {
  const Profile& profile = *endpoint.domain->profile;
  demand(count >= 1 && count <= profile.vectors, "an operation keeps to iov_limit");
  demand(context != nullptr && !endpoint.operations.contains(context),
         "each unfinished operation has a context of its own");
  Operation operation{kind, vectors, descriptors, {vectors, vectors + count}, {}};
  if (descriptors != nullptr) operation.descriptors.assign(descriptors, descriptors + count);
  std::size_t size = 0;
  for (std::size_t i = 0; i < count; ++i) {
    size += vectors[i].iov_len;
    if (endpoint.domain->has(FI_MR_LOCAL)) {
      check_local(endpoint, vectors[i], descriptors != nullptr ? descriptors[i] : nullptr, kind);
    }
  }
  demand(size <= profile.max_size, "an operation keeps to max_msg_size");

  const auto same_queue = [&](const auto& other) {
    return (other.second.kind == FI_RECV) == (kind == FI_RECV);
  };
  const auto queued =
      static_cast<std::size_t>(std::ranges::count_if(endpoint.operations, same_queue));
  if (queued == profile.queue_size || is_busy(endpoint)) return -FI_EAGAIN;
  if (const ssize_t result = forward(operation, size); result != 0) return result;
  std::memset(context, scribble, context_size(profile));
  endpoint.operations.emplace(context, std::move(operation));
  return 0;
}

/// What the provider may still use must be as the caller left it.
void check_untouched(const Endpoint& endpoint) {
  const Profile& profile = *endpoint.domain->profile;
  for (const auto& [context, operation] : endpoint.operations) {
    static const std::vector<unsigned char> expected(sizeof(fi_context2), scribble);
    demand(std::memcmp(context, expected.data(), context_size(profile)) == 0,
           "a context is the provider's until its operation completes");
    if ((profile.mode & FI_ASYNC_IOV) == 0) continue;
    demand(std::memcmp(operation.callers_vectors, operation.vectors.data(),
                       operation.vectors.size() * sizeof(iovec)) == 0 &&
               std::equal(operation.descriptors.begin(), operation.descriptors.end(),
                          operation.callers_descriptors),
           "the lists of vectors and descriptors last until their operation completes");
  }
}

ssize_t hold(fid_ep* face, std::uint64_t kind, const fi_msg_rma* transfer, std::uint64_t flags) {
  auto& endpoint = *static_cast<Endpoint*>(face);
  demand((flags & (FI_REMOTE_CQ_DATA | FI_FENCE)) == 0, "there is no completion data and no fence");
  demand(kind == FI_READ || (flags & FI_DELIVERY_COMPLETE) != 0,
         "with no order, only FI_DELIVERY_COMPLETE tells that a write has arrived");
  return begin(endpoint, kind, transfer->msg_iov, transfer->desc, transfer->iov_count,
               transfer->context, [&](Operation& operation, std::size_t size) {
                 demand(transfer->rma_iov_count == 1 && transfer->rma_iov->len == size,
                        "a transfer has one remote range, as long as its local ones");
                 operation.peer = transfer->addr;
                 operation.remote = *transfer->rma_iov;
                 endpoint.held.push_back(transfer->context);
                 return 0;
               });
}

void release_held(Endpoint& endpoint) {
  for (; !endpoint.held.empty(); endpoint.held.pop_back()) {
    void* context = endpoint.held.back();
    const Operation& operation = endpoint.operations.at(context);
    const fi_msg_rma transfer{operation.vectors.data(),
                              nullptr,
                              operation.vectors.size(),
                              operation.peer,
                              &operation.remote,
                              1,
                              context,
                              0};
    const ssize_t result =
        operation.kind == FI_READ
            ? fi_readmsg(endpoint.real, &transfer, FI_COMPLETION)
            : fi_writemsg(endpoint.real, &transfer, FI_COMPLETION | FI_DELIVERY_COMPLETE);
    if (result != 0) return;
  }
}

void fill_message_functions(fi_ops_msg& functions) {
  functions.recvv = [](fid_ep* face, const iovec* vectors, void** descriptors, std::size_t count,
                       fi_addr_t from, void* context) {
    auto& endpoint = *static_cast<Endpoint*>(face);
    return begin(endpoint, FI_RECV, vectors, descriptors, count, context, [&](auto&, auto) {
      return fi_recvv(endpoint.real, vectors, nullptr, count, from, context);
    });
  };
  functions.sendmsg = [](fid_ep* face, const fi_msg* message, std::uint64_t flags) {
    auto& endpoint = *static_cast<Endpoint*>(face);
    demand((flags & FI_REMOTE_CQ_DATA) == 0, "there is no completion data");
    return begin(endpoint, FI_SEND, message->msg_iov, message->desc, message->iov_count,
                 message->context, [&](auto&, auto) {
                   fi_msg plain = *message;
                   plain.desc = nullptr;
                   return fi_sendmsg(endpoint.real, &plain, flags);
                 });
  };
  functions.inject = [](fid_ep* face, const void* data, std::size_t size, fi_addr_t to) -> ssize_t {
    auto& endpoint = *static_cast<Endpoint*>(face);
    demand(size <= endpoint.domain->profile->inject_size, "fi_inject keeps to inject_size");
    return is_busy(endpoint) ? -FI_EAGAIN : fi_inject(endpoint.real, data, size, to);
  };
}

int close_endpoint(fid* id) {
  Endpoint* endpoint = endpoint_of(id);
  Domain& domain = *endpoint->domain;
  const std::lock_guard lock(domain.mutex);
  for (Region* region : domain.regions) {
    if (region->endpoint != endpoint) continue;
    if (domain.profile->regions_close_first) return -FI_EBUSY;
    region->endpoint = nullptr;
  }
  if (endpoint->queue != nullptr) endpoint->queue->endpoint = nullptr;
  fi_close(&endpoint->real->fid);
  --domain.endpoints;
  delete endpoint;
  return 0;
}

int bind_endpoint(fid* id, fid* other, std::uint64_t flags) {
  Endpoint* endpoint = endpoint_of(id);
  if (other->fclass != FI_CLASS_CQ) return fi_ep_bind(endpoint->real, other, flags);
  demand((flags & FI_SELECTIVE_COMPLETION) == 0, "there are no selective completions");
  endpoint->queue = &object_of<Queue, fid_cq>(other);
  endpoint->queue->endpoint = endpoint;
  return fi_ep_bind(endpoint->real, &endpoint->queue->real->fid, flags);
}

ssize_t read_queue(fid_cq* face, void* into, std::size_t room) {
  const Queue& queue = *static_cast<Queue*>(face);
  queue.endpoint->busy = false;
  check_untouched(*queue.endpoint);
  release_held(*queue.endpoint);
  auto* entries = static_cast<fi_cq_msg_entry*>(into);
  ssize_t count = 0;
  while (static_cast<std::size_t>(count) < room) {
    const ssize_t result = fi_cq_read(queue.real, entries + count, 1);
    if (result <= 0 && count == 0) return result;
    if (result <= 0) break;
    queue.endpoint->operations.erase(entries[count++].op_context);
  }
  std::reverse(entries, entries + count);
  return count;
}

}  // namespace

int open_queue(fid_domain* domain, fi_cq_attr* attributes, fid_cq** made, void* context) {
  if (attributes->wait_obj != FI_WAIT_NONE || attributes->format != FI_CQ_FORMAT_MSG) {
    return -FI_ENOSYS;
  }
  auto* queue = new Queue{};
  queue->fid = {FI_CLASS_CQ, context, table<fi_ops>([](auto& t) {
                  t.close = [](fid* id) {
                    Queue& closing = object_of<Queue, fid_cq>(id);
                    demand(closing.endpoint == nullptr, "a queue closes after its endpoint");
                    fi_close(&closing.real->fid);
                    delete &closing;
                    return 0;
                  };
                })};
  queue->ops = table<fi_ops_cq>([](auto& t) {
    t.read = read_queue;
    t.readerr = [](fid_cq* face, fi_cq_err_entry* error, std::uint64_t flags) {
      const Queue& failed = *static_cast<Queue*>(face);
      const ssize_t result = fi_cq_readerr(failed.real, error, flags);
      if (result == 1) failed.endpoint->operations.erase(error->op_context);
      return result;
    };
  });
  *made = queue;
  return fi_cq_open(static_cast<Domain*>(domain)->real, attributes, &queue->real, nullptr);
}

int open_endpoint(fid_domain* domain, fi_info* /*info*/, fid_ep** made, void* context) {
  Domain& owner = *static_cast<Domain*>(domain);
  const std::lock_guard lock(owner.mutex);
  if (owner.endpoints == owner.profile->endpoints) return -FI_ENOMEM;
  ++owner.endpoints;
  if (const char* notes = std::getenv("FI_STRICT_NOTES"))
    std::ofstream(notes, std::ios::app) << owner.note;
  auto* endpoint = new Endpoint{};
  endpoint->domain = &owner;
  endpoint->fid = {FI_CLASS_EP, context, table<fi_ops>([](auto& t) {
                     t.close = close_endpoint;
                     t.bind = bind_endpoint;
                     t.control = [](fid* id, int command, void* argument) {
                       return fi_control(&endpoint_of(id)->real->fid, command, argument);
                     };
                   })};
  endpoint->cm = table<fi_ops_cm>([](auto& t) {
    t.getname = [](fid* id, void* name, std::size_t* size) {
      return fi_getname(&endpoint_of(id)->real->fid, name, size);
    };
  });
  endpoint->msg = table<fi_ops_msg>([](auto& t) { fill_message_functions(t); });
  endpoint->rma = table<fi_ops_rma>([](auto& t) {
    t.writemsg = [](fid_ep* face, const fi_msg_rma* transfer, std::uint64_t flags) {
      return hold(face, FI_WRITE, transfer, flags);
    };
    t.readmsg = [](fid_ep* face, const fi_msg_rma* transfer, std::uint64_t flags) {
      return hold(face, FI_READ, transfer, flags);
    };
  });
  *made = endpoint;
  return fi_endpoint(endpoint->domain->real, endpoint->domain->real_info, &endpoint->real, nullptr);
}

}  // namespace strict
