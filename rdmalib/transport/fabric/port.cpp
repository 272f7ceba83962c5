#include "rdmalib/transport/fabric/port.hpp"

#include <rdma/fi_cm.h>
#include <sys/mman.h>

#include "rdmalib/transport/socket/socket_connection.hpp"

namespace rdmalib::fabric {
namespace {

constexpr std::size_t max_name_size = 256;

}  // namespace

Port::Port(std::shared_ptr<FabricDomain> domain)
    : domain_(std::move(domain)),
      slots_(Mapping::anonymous((receive_slots + ring_slots) * slot_size)) {
  const SignalKeeper signals;
  fi_av_attr one_peer{};
  one_peer.type = domain_->info().domain_attr->av_type;
  one_peer.count = 1;
  addresses_ = opened<fid_av>("open an address vector", [&](auto made) {
    return fi_av_open(domain_->get(), &one_peer, made, nullptr);
  });
  open_completions();

  constexpr const char* action = "open a libfabric endpoint";
  endpoint_ = opened<fid_ep>(action, [&](auto made) {
    return fi_endpoint(domain_->get(), &domain_->info(), made, nullptr);
  });
  require(fi_ep_bind(endpoint(), &addresses_->fid, 0), action);
  require(fi_ep_bind(endpoint(), &completions_->fid, FI_TRANSMIT | FI_RECV), action);
  require(fi_enable(endpoint()), action);

  bindings_ = std::make_shared<Bindings>(*domain_, endpoint());
  if (terms().local_regions) {
    slots_pinned_ =
        domain_->pin({slots_.bytes(), Access::LocalRead | Access::LocalWrite}, endpoint());
    if (!slots_pinned_) require(-FI_EFAULT, "pin a connection's slots");
    slots_descriptor_ = fi_mr_desc(slots_pinned_.get());
  }
}

void Port::open_completions() {
  fi_cq_attr attributes{};
  attributes.size = std::bit_ceil(receive_slots + max_requests);
  attributes.format = FI_CQ_FORMAT_MSG;
  attributes.wait_obj = FI_WAIT_FD;
  fid_cq* made = nullptr;
  if (fi_cq_open(domain_->get(), &attributes, &made, nullptr) == 0) {
    completions_.reset(made);
    if (fi_control(&made->fid, FI_GETWAIT, &wait_descriptor_) == 0) return;
    wait_descriptor_ = -1;
  }
  attributes.wait_obj = FI_WAIT_NONE;
  completions_ = opened<fid_cq>("open a completion queue", [&](auto queue) {
    return fi_cq_open(domain_->get(), &attributes, queue, nullptr);
  });
}

// fi_mr(3) has an endpoint close before the regions that are bound to it, and cxi the reverse.
void Port::close() {
  if (!domain_ || domain_->inherited()) return;
  if (!try_close(endpoint_)) {
    bindings_->release();
    try_close(slots_pinned_);
    endpoint_.reset();
  }
  bindings_->release();
}

std::vector<std::byte> Port::name() const {
  std::vector<std::byte> bytes(max_name_size);
  std::size_t size = bytes.size();
  require(fi_getname(&endpoint_->fid, bytes.data(), &size), "name a libfabric endpoint");
  bytes.resize(size);
  return bytes;
}

void Port::set_peer(Bytes name) {
  // The provider is not told the size, and reads what its format says: perhaps up to a zero.
  std::array<std::byte, max_name_size + 1> padded{};
  if (name.size() > max_name_size) throw_protocol_error("sent an address that is too long");
  copy_bytes(padded.data(), name.data(), name.size());
  if (fi_av_insert(addresses_.get(), padded.data(), 1, &peer_, 0, nullptr) != 1) {
    throw TransportError(TransportError::Cause::Unreachable,
                         "the provider does not accept the peer's address");
  }
}

// The shm provider keeps a file in /dev/shm, which fi_shm(7) names after the endpoint.
void Port::hide() const {
  if (domain_->info().ep_attr->protocol != FI_PROTO_SHM) return;
  const std::vector<std::byte> bytes = name();
  const std::string text(reinterpret_cast<const char*>(bytes.data()), bytes.size());
  if (const std::size_t at = text.find("://"); at != std::string::npos) ::shm_unlink(&text[at + 3]);
}

bool Port::may_wait() const {
  fid* queue = &completions_->fid;
  return fi_trywait(domain_->fabric(), &queue, 1) == 0;
}

}  // namespace rdmalib::fabric
