// How a connection offers its regions to the peer, and reads and writes the peer's.

#include <fcntl.h>
#include <fmt/core.h>

#include <cerrno>

#include "rdmalib/transport/shm/shm_connection.hpp"

namespace rdmalib::shm {
namespace {

bool is_reachable(const RegionGrant& grant) {
  return grant.size != 0 &&
         (allows(grant.access, Access::RemoteRead) || peers_may_change(grant.access));
}

/// The file opened again, so that it cannot be mapped for writing. Empty where there is no /proc.
base::Descriptor reopen_read_only(int file) {
  return base::Descriptor(
      ::open(fmt::format("/proc/self/fd/{}", file).c_str(), O_RDONLY | O_CLOEXEC));
}

}  // namespace

RemoteAddress ShmConnection::expose(const Region& region) {
  return guarded([&] {
    const auto& registration = domain_->registration_of(region);
    const RegionGrant& grant = registration->grant();
    const std::size_t index = index_of(grant.start.key);
    if (index >= offered_keys_.size()) offered_keys_.resize(index + 1);
    if (offered_keys_[index] != grant.start.key && is_reachable(grant)) {
      unsent_offers_.push(registration);
      offered_keys_[index] = grant.start.key;
      send_offers();
    }
    return grant.start;
  });
}

std::byte* ShmConnection::reach(RemoteAddress start, std::size_t size, Access wanted) {
  if (peer_has_gone()) throw_disconnected();
  if (size == 0) return inbound_.data();  // Any address will do for no bytes, except null.
  if (std::byte* found = peer_regions_.find(start, size, wanted)) return found;
  receive_offers();
  if (peer_has_gone()) throw_disconnected();
  if (std::byte* found = peer_regions_.find(start, size, wanted)) return found;
  throw_access_denied(start, size);
}

Ticket ShmConnection::write(std::span<const Piece> from, RemoteAddress to, const Head* notice) {
  guarded([&] {
    const std::size_t size = checked_size(from, Access::LocalRead);
    if (may_send()) gather(reach(to, size, Access::RemoteWrite), from);
  });
  if (notice != nullptr) send(*notice, {});
  return {};
}

Ticket ShmConnection::read(std::span<const Piece> into, RemoteAddress from) {
  guarded([&] {
    const std::byte* source =
        reach(from, checked_size(into, Access::LocalWrite), Access::RemoteRead);
    for (const Piece& piece : into) {
      base::copy_bytes(piece.data, source, piece.size);
      source += piece.size;
    }
  });
  return {};
}

std::atomic_ref<std::uint64_t> ShmConnection::reach_word(const Piece& before, RemoteAddress word) {
  return guarded([&] {
    check_word(before);
    std::byte* found = reach(word, word_size, Access::RemoteAtomic);
    return std::atomic_ref(*reinterpret_cast<std::uint64_t*>(found));
  });
}

Ticket ShmConnection::fetch_add(const Piece& before, RemoteAddress word, std::uint64_t amount) {
  base::store(before.data, reach_word(before, word).fetch_add(amount));
  return {};
}

Ticket ShmConnection::compare_swap(const Piece& before, RemoteAddress word, std::uint64_t expected,
                                   std::uint64_t desired) {
  reach_word(before, word).compare_exchange_strong(expected, desired);
  base::store(before.data, expected);
  return {};
}

bool ShmConnection::completed(Ticket /*ticket*/) {
  guarded([&] {
    if (!unsent_offers_.empty()) send_offers();
  });
  return true;
}

std::byte* ShmConnection::view(RemoteAddress start, std::size_t size, Access access) {
  Access wanted = Access::RemoteRead;
  if (allows(access, Access::RemoteWrite)) {
    wanted = allows(access, wanted) ? wanted | Access::RemoteWrite : Access::RemoteWrite;
  }
  return guarded([&] { return reach(start, size, wanted); });
}

/// False if it has to be tried again.
bool ShmConnection::send_offer(Registration& registration) {
  const auto hold = registration.hold();
  if (!hold) return true;
  const Memory& memory = registration.memory();
  const auto read_only =
      peers_may_change(memory.access) ? base::Descriptor() : reopen_read_only(memory.file);
  const std::array file{read_only ? read_only.get() : memory.file};
  if (base::send_with_descriptors(socket(), encode_offer(registration.grant()), file) >= 0) {
    outbound().news += one_offer;
    return true;
  }
  if (errno == EAGAIN || errno == ETOOMANYREFS || errno == ENOBUFS || errno == ENOMEM) return false;
  socket_closed_ = true;
  return true;
}

void ShmConnection::receive_offers() {
  // Bounded, so that a peer that never stops offering cannot keep this thread.
  for (std::size_t count = 0; count < max_regions && !socket_closed_; ++count) {
    std::array<std::byte, sizeof(Offer) + 1> packet{};
    std::vector<base::Descriptor> files;
    const auto size = base::receive_with_descriptors(socket(), packet, files);
    if (size < 0 && errno == EAGAIN) return;
    if (size < 0 && errno == EMFILE) {
      throw TransportError(TransportError::Cause::Unavailable,
                           "cannot receive the peer's memory: too many open files (raise the limit "
                           "with ulimit -n)");
    }
    socket_closed_ = size <= 0;
    if (socket_closed_) return;
    if (files.size() != 1) {
      throw_protocol_error(fmt::format("sent an offer with {} files", files.size()));
    }
    peer_regions_.add(decode_offer(base::Bytes(packet).first(static_cast<std::size_t>(size))),
                      files.front().get());
  }
}

}  // namespace rdmalib::shm
