// The least that a round trip of RDMA writes with immediates takes. It shares no code with the
// transport. Requests are prepared once, small ones go inline, few are signalled, receives are
// posted in batches after a write has left, and the server answers from where the request arrived.

#include <endian.h>
#include <rdma/rdma_cma.h>

#include <array>
#include <cerrno>
#include <cstring>
#include <memory>

#include "base/os/descriptor.hpp"
#include "base/os/mapping.hpp"
#include "benchmarks/probe/probes.hpp"

namespace rfaas::bench {
namespace {

constexpr std::uint32_t queue_depth = 64;
constexpr std::uint32_t batch = queue_depth / 2;

struct VerbsRelease {
  void operator()(rdma_addrinfo* address) const { rdma_freeaddrinfo(address); }
  void operator()(rdma_cm_id* id) const { rdma_destroy_ep(id); }
  void operator()(ibv_mr* region) const { ibv_dereg_mr(region); }
};
template <class Object>
using Held = std::unique_ptr<Object, VerbsRelease>;

/// Where an end wants to be written to. It travels as private data, between like machines.
struct RemoteBuffer {
  std::uint64_t address = 0;
  std::uint32_t key = 0;
  std::uint32_t size = 0;
};

/// Takes an errno, or -1 with errno set.
void must(int code, std::string_view action) {
  if (code > 0) errno = code;
  if (code != 0) base::throw_errno(action);
}

Held<rdma_cm_id> endpoint_at(const settings::Address& address, int flags) {
  rdma_addrinfo hints{};
  hints.ai_flags = flags;
  hints.ai_port_space = RDMA_PS_TCP;
  rdma_addrinfo* found = nullptr;
  const std::string action = "use verbs at " + settings::to_string(address);
  must(rdma_getaddrinfo(address.host.c_str(), std::to_string(address.port).c_str(), &hints, &found),
       action);
  const Held<rdma_addrinfo> owner(found);
  rdma_cm_id* id = nullptr;
  must(rdma_create_ep(&id, found, nullptr, nullptr), action);
  return Held<rdma_cm_id>(id);
}

RemoteBuffer target_of_peer(const rdma_cm_id& id) {
  RemoteBuffer target;
  const rdma_conn_param& offer = id.event->param.conn;
  if (offer.private_data_len >= sizeof target) {
    std::memcpy(&target, offer.private_data, sizeof target);
  }
  if (target.size == 0 || target.size > largest_ping) {
    throw std::runtime_error("the other end is not the verbs floor");
  }
  return target;
}

class VerbsEnd {
 public:
  VerbsEnd(Held<rdma_cm_id> id, std::size_t size)
      : size_(size), memory_(base::Mapping::anonymous(2 * size)), id_(std::move(id)) {
    region_.reset(ibv_reg_mr(id_->pd, memory_.data(), memory_.size(),
                             IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE));
    if (!region_) base::throw_errno("register memory");
    if (create_queue_pair() >= size) flags_ = IBV_SEND_INLINE;
    for (std::size_t at = 1; at < batch; ++at) receives_[at - 1].next = &receives_[at];
    post_receives();
    post_receives();
  }

  [[nodiscard]] base::MutableBytes inbox() const { return {memory_.data(), size_}; }
  [[nodiscard]] base::MutableBytes outbox() const { return {memory_.data() + size_, size_}; }

  /// `join` is rdma_connect or rdma_accept.
  const rdma_cm_id& connect(int (*join)(rdma_cm_id*, rdma_conn_param*)) {
    const RemoteBuffer own{base::address_of(inbox().data()), region_->rkey,
                           static_cast<std::uint32_t>(size_)};
    rdma_conn_param offer{};
    offer.private_data = &own;
    offer.private_data_len = sizeof own;
    offer.retry_count = 7;
    must(join(id_.get(), &offer), "make an RDMA connection");
    return *id_;
  }

  void aim(base::Bytes from, const RemoteBuffer& to) {
    piece_ = {base::address_of(from.data()), to.size, region_->lkey};
    write_.sg_list = &piece_;
    write_.num_sge = 1;
    write_.opcode = IBV_WR_RDMA_WRITE_WITH_IMM;
    write_.imm_data = htobe32(1);
    write_.wr.rdma = {to.address, to.key};
  }

  void send() {
    const std::uint64_t phase = ++sent_ % batch;
    write_.send_flags = flags_ | (phase == 0 ? unsigned{IBV_SEND_SIGNALED} : 0U);
    ibv_send_wr* refused = nullptr;
    must(ibv_post_send(id_->qp, &write_, &refused), "post a write");
    if (phase != batch / 2 || sent_ < batch) return;
    next_completion(id_->send_cq);
    post_receives();
  }

  /// False if the peer has said goodbye.
  bool receive() { return next_completion(id_->recv_cq).imm_data != 0; }

  /// The client's is answered by the server's. The server then keeps the connection, so that its
  /// answer arrives, until the next client comes.
  void say_goodbye() {
    write_.imm_data = 0;
    send();
  }

 private:
  /// Returns the inline size that was granted.
  std::uint32_t create_queue_pair() {
    ibv_qp_init_attr attributes{};
    attributes.qp_type = IBV_QPT_RC;
    for (const std::uint32_t inline_size : {256U, 64U, 0U}) {
      attributes.send_cq = attributes.recv_cq = nullptr;
      attributes.cap = {queue_depth, queue_depth, 1, 1, inline_size};
      if (rdma_create_qp(id_.get(), nullptr, &attributes) == 0)
        return attributes.cap.max_inline_data;
    }
    base::throw_errno("create a queue pair");
  }

  void post_receives() {
    ibv_recv_wr* refused = nullptr;
    must(ibv_post_recv(id_->qp, receives_.data(), &refused), "post receives");
  }

  static ibv_wc next_completion(ibv_cq* queue) {
    ibv_wc completion;
    int count = 0;
    for (PollTimeout timeout; (count = ibv_poll_cq(queue, 1, &completion)) == 0;) timeout.wait();
    if (count < 0) throw std::runtime_error("cannot poll a completion queue");
    if (completion.status != IBV_WC_SUCCESS) {
      throw std::runtime_error(std::string("a write failed: ") +
                               ibv_wc_status_str(completion.status));
    }
    return completion;
  }

  std::size_t size_;
  base::Mapping memory_;
  Held<rdma_cm_id> id_;
  Held<ibv_mr> region_;
  std::array<ibv_recv_wr, batch> receives_{};
  ibv_sge piece_{};
  ibv_send_wr write_{};
  unsigned flags_ = 0;
  std::uint64_t sent_ = 0;
};

}  // namespace

void serve_verbs_floor(const PingPong& flags) {
  const Held<rdma_cm_id> listener = endpoint_at(*flags.serve, RAI_PASSIVE);
  must(rdma_listen(listener.get(), 1), "listen");
  flags.announce(be16toh(rdma_get_src_port(listener.get())));
  for (std::optional<VerbsEnd> end;;) {
    rdma_cm_id* request = nullptr;
    must(rdma_get_request(listener.get(), &request), "wait for a client");
    Held<rdma_cm_id> id(request);
    const RemoteBuffer client = target_of_peer(*id);
    end.emplace(std::move(id), client.size);
    end->connect(rdma_accept);
    end->aim(end->inbox(), client);
    while (end->receive()) end->send();
    end->say_goodbye();
  }
}

Times time_verbs_floor(const PingPong& flags) {
  VerbsEnd end(endpoint_at(flags.server_address(), 0), flags.size);
  end.aim(end.outbox(), target_of_peer(end.connect(rdma_connect)));
  Times times = flags.time(end.outbox(), [&] {
    end.send();
    end.receive();
    return end.inbox();
  });
  end.say_goodbye();
  end.receive();
  return times;
}

}  // namespace rfaas::bench
