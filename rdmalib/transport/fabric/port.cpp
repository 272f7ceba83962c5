#include "rdmalib/transport/fabric/port.hpp"

#include <fmt/core.h>
#include <rdma/fi_cm.h>
#include <sys/mman.h>

#include "rdmalib/transport/socket/socket_connection.hpp"

namespace rdmalib::fabric {
namespace {

constexpr std::size_t max_name_size = 256;

/// A card that is out of endpoints says the same as one that is out of pinned memory.
void check_room(int result, std::size_t open) {
  if (open == 0 || (result != -FI_ENOMEM && result != -FI_ENOSPC)) return;
  throw TransportError(
      TransportError::Cause::Unavailable,
      fmt::format("cannot open a libfabric endpoint beside this process's {}: {} (the card has no "
                  "more, or ulimit -l is too low; only the workers of one process can share one)",
                  open, error_text(result)));
}

}  // namespace

TransportError provider_failure(std::ptrdiff_t code, std::string_view what) {
  const auto number = std::abs(code);
  const bool denied = number == FI_EACCES || number == FI_ENOKEY || number == FI_EKEYREJECTED;
  return {
      denied ? TransportError::Cause::AccessDenied : TransportError::Cause::Disconnected,
      fmt::format("{} failed on the fabric{}: {}", what,
                  denied ? "" : ", perhaps since the peer has closed or died", error_text(code))};
}

PortAttachment PortAttachment::find(const std::shared_ptr<FabricDomain>& domain,
                                    const TransportOptions& options) {
  static base::Mutex mutex;
  static std::map<std::pair<std::uint64_t, std::uint64_t>, std::weak_ptr<Port>> latest;
  std::size_t attachments = (options.expected_connections + endpoint_budget - 1) / endpoint_budget;
  if (domain->endpoints >= endpoint_budget)
    attachments = max_attachments;  // With those of other leases.
  if (options.group == 0 || attachments <= 1) {
    auto port = std::make_shared<Port>(domain, 1);
    return {port, port->attach()};
  }
  const base::Lock lock(mutex);
  std::erase_if(latest, [](const auto& entry) { return entry.second.expired(); });
  std::weak_ptr<Port>& known = latest[{domain->id(), options.group}];
  for (auto port = known.lock();;
       known = port = std::make_shared<Port>(domain, std::min(attachments, max_attachments))) {
    if (!port) continue;
    const Port::Turn turn(*port);
    if (Port::Attachment* attachment = port->attach()) return {port, attachment};
  }
}

Port::Port(std::shared_ptr<FabricDomain> domain, std::size_t attachments)
    : domain_(std::move(domain)),
      shared_(attachments > 1),
      receive_slots_(std::min(capabilities().receives, attachments * ring_slots + spare_receives)),
      slots_(base::Mapping::anonymous((receive_slots_ + attachments * ring_slots) * slot_size)),
      attachments_(attachments) {
  const SignalGuard signals;
  fi_av_attr peers{};
  peers.type = domain_->info().domain_attr->av_type;
  peers.count = attachments;
  addresses_ = opened<fid_av>("open an address vector", [&](auto made) {
    return fi_av_open(domain_->get(), &peers, made, nullptr);
  });
  open_completions(std::bit_ceil(receive_slots_ + attachments * max_requests));

  constexpr const char* action = "open a libfabric endpoint";
  fid_ep* made = nullptr;
  const int result = fi_endpoint(domain_->get(), &domain_->info(), &made, nullptr);
  endpoint_.reset(result == 0 ? made : nullptr);
  check_room(result, domain_->endpoints);
  require(result, action);
  require(fi_ep_bind(endpoint(), &addresses_->fid, 0), action);
  require(fi_ep_bind(endpoint(), &completions_->fid, FI_TRANSMIT | FI_RECV), action);
  const int enabled = fi_enable(endpoint());
  check_room(enabled, domain_->endpoints);
  require(enabled, action);

  if (capabilities().local_regions) {
    slots_pinned_ =
        domain_->pin({slots_.bytes(), Access::LocalRead | Access::LocalWrite}, endpoint());
    if (!slots_pinned_) require(-FI_EFAULT, "pin a connection's slots");
    slots_descriptor_ = fi_mr_desc(slots_pinned_.get());
  }
  receives_ = Receives(slots_.bytes().first(receive_slots_ * slot_size), slots_descriptor_);
  ++domain_->endpoints;
}

Port::Attachment* Port::attach() {
  if (attached_ == attachments_.size() || !is_open()) return nullptr;
  std::uint32_t secret = 0;
  while (std::ranges::count(attachments_, secret, &Attachment::secret) > 0) {
    base::fill_random(std::as_writable_bytes(std::span(&secret, 1)));
  }
  Attachment& attachment = attachments_[attached_];
  attachment = {.index = static_cast<std::uint32_t>(attached_),
                .secret = secret,
                .send_slots = slots_.data() + (receive_slots_ + attached_ * ring_slots) * slot_size,
                .bindings = std::make_shared<Bindings>(*domain_, endpoint())};
  ++attached_;
  return &attachment;
}

void Port::open_completions(std::size_t size) {
  fi_cq_attr attributes{};
  attributes.size = size;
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
  if (!is_open() || domain_->inherited()) return;
  const auto release_regions = [this] {
    for (const Attachment& attachment : std::span(attachments_).first(attached_))
      attachment.bindings->release();
  };
  if (!try_close(endpoint_)) {
    release_regions();
    try_close(slots_pinned_);
    endpoint_.reset();
  }
  release_regions();
  --domain_->endpoints;
  if (is_shared()) {
    fail_all({TransportError::Cause::Disconnected,
              "another connection on the same endpoint was abandoned"});
  }
}

void Port::fail_all(const TransportError& error) {
  for (const Attachment& attachment : attachments_) {
    if (attachment.user != nullptr) attachment.user->on_failure(error);
  }
}

void Port::post_receives() {
  if (!is_open()) return;
  if (const auto result = receives_.replenish(endpoint())) {
    fail_all(provider_failure(result, "posting a receive"));
  }
}

bool Port::reap() {
  if (!is_open()) return false;
  std::array<fi_cq_msg_entry, 16> entries;
  const auto count = fi_cq_read(completions(), entries.data(), entries.size());
  if (count == -FI_EAGAIN || count == 0) return false;
  if (count < 0) [[unlikely]] {
    if (count == -FI_EAVAIL) return take_error();
    fail_all(provider_failure(count, "the completion queue"));
    return false;
  }
  for (const auto& entry : std::span(entries).first(static_cast<std::size_t>(count))) {
    const auto* context = static_cast<const Context*>(entry.op_context);
    if (context == nullptr) continue;  // Some providers report an injected message too.
    if (context->attachment == Context::receive) {
      deliver(context->index, entry.len);
    } else if (PortUser* user = attachments_[context->attachment].user) {
      user->on_completion(context->index);
    }
  }
  return true;
}

/// A stranger's message is dropped.
void Port::deliver(std::uint32_t slot, std::size_t size) {
  const std::byte* packet = receives_.take(slot);
  if (size < Stamp::size) return;
  const Stamp stamp = Stamp::read(packet);
  const auto attachment = std::ranges::find(attachments_, stamp.secret, &Attachment::secret);
  if (attachment == attachments_.end() || attachment->user == nullptr) return;
  attachment->user->on_message(stamp, {packet + Stamp::size, size - Stamp::size});
}

bool Port::take_error() {
  fi_cq_err_entry error{};
  if (fi_cq_readerr(completions(), &error, 0) != 1) return false;
  const auto* context = static_cast<const Context*>(error.op_context);
  if (context != nullptr && context->attachment != Context::receive) {
    if (PortUser* user = attachments_[context->attachment].user) {
      user->on_failure(provider_failure(error.err, "a transfer"));
    }
  } else if (context != nullptr && std::abs(error.err) == FI_ETRUNC) {
    receives_.take(context->index);  // A stranger's message was too long.
  } else {
    fail_all(provider_failure(error.err, "a transfer"));
  }
  return true;
}

/// Any call may have let the provider take in what was to wake the others, and this thread may not
/// be back for long. So nothing is left in the queue, and they hear if they must arm again.
void Port::end_turn() noexcept {
  while (reap()) replenish(false);
  if (std::exchange(disarmed_, false)) {
    for (const Attachment& attachment : attachments_) {
      if (attachment.user != nullptr) attachment.user->on_disarmed();
    }
  }
  mutex_.unlock();
}

std::vector<std::byte> Port::name() const {
  std::vector<std::byte> bytes(max_name_size);
  std::size_t size = bytes.size();
  require(fi_getname(&endpoint_->fid, bytes.data(), &size), "name a libfabric endpoint");
  bytes.resize(size);
  return bytes;
}

fi_addr_t Port::add_peer(base::Bytes name) {
  const std::string key(reinterpret_cast<const char*>(name.data()), name.size());
  if (const auto known = peers_.find(key); known != peers_.end()) return known->second;
  fi_addr_t peer = FI_ADDR_NOTAVAIL;
  // The provider is not told the size, and reads what its format says: perhaps up to a zero.
  std::array<std::byte, max_name_size + 1> padded{};
  if (name.size() > max_name_size) throw_protocol_error("sent an address that is too long");
  base::copy_bytes(padded.data(), name.data(), name.size());
  if (fi_av_insert(addresses_.get(), padded.data(), 1, &peer, 0, nullptr) != 1) {
    throw TransportError(TransportError::Cause::Unreachable,
                         "the provider does not accept the peer's address");
  }
  return peers_[key] = peer;
}

// The shm provider keeps a file in /dev/shm, which fi_shm(7) names after the endpoint.
// A shared endpoint may have more peers to come.
void Port::hide() const {
  if (is_shared() || domain_->info().ep_attr->protocol != FI_PROTO_SHM) return;
  const std::vector<std::byte> bytes = name();
  const std::string text(reinterpret_cast<const char*>(bytes.data()), bytes.size());
  if (const std::size_t at = text.find("://"); at != std::string::npos) ::shm_unlink(&text[at + 3]);
}

bool Port::may_wait() {
  if (!is_open()) return true;
  fid* queue = &completions_->fid;
  disarmed_ = fi_trywait(domain_->fabric(), &queue, 1) != 0;
  return !disarmed_;
}

}  // namespace rdmalib::fabric
