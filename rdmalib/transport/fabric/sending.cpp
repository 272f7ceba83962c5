// The half of FabricConnection that starts messages and transfers.

#include "base/os/backoff.hpp"
#include "rdmalib/transport/fabric/fabric_connection.hpp"

namespace rdmalib::fabric {

inline Stamp FabricConnection::next_stamp() {
  if (attachment_.bindings->has_ended()) [[unlikely]] {
    announce_ended_regions();
  }
  return {peer_secret_, side_.records(), static_cast<std::uint8_t>(sent_)};
}

/// The step for the next message, with its first `size` bytes in a send slot behind the stamp.
Step FabricConnection::begin_message(std::size_t size) {
  Step step{.slot = static_cast<std::uint8_t>(sent_ % ring_slots)};
  // The peer has had the slot's last message, so its completion is on the way.
  for (base::Backoff backoff; queue_.slot_in_use(step.slot);
       backoff.keep_spinning(base::Clock::duration::max())) {
    advance();
    if (failure_) throw TransportError(*failure_);
    if (side_.closed() && queue_.slot_in_use(step.slot)) throw_disconnected();
  }
  std::byte* slot = send_slot(step.slot);
  next_stamp().write(slot);
  step.add(slot, Stamp::size + size, port_.slots_descriptor());
  return step;
}

/// False if the message has to take its turn in the queue.
inline bool FabricConnection::inject(const std::byte* packet, std::size_t size) {
  if (size > inject_size_ || !queue_.clear_for_message()) return false;
  const auto result = fi_inject(port_.endpoint(), packet, size, attachment_.peer);
  if (result == -FI_EAGAIN) return false;
  if (result != 0) note_failure(result, "a message");
  ++sent_;
  return true;
}

void FabricConnection::send_packed(std::span<const Piece> message, std::size_t size) {
  const Step step = begin_message(size);
  std::byte* slot = send_slot(step.slot);
  gather(slot + Stamp::size, message);
  if (inject(slot, step.remote.len)) return;
  ++sent_;
  queue_.push(step);
  submit();
}

void FabricConnection::send(const Head& head, base::Bytes body) {
  in_turn([&] {
    check_message_size(head_size + body.size());
    throw_if_ended();
    throw_if_port_closed();
    // A small call needs no slot, and this memory is already in the cache.
    alignas(64) std::array<std::byte, 128> packet;
    const std::size_t size = Stamp::size + head_size + body.size();
    if (size <= packet.size()) {
      next_stamp().write(packet.data());
      std::memcpy(&packet[Stamp::size], head.data(), head_size);
      base::copy_bytes(&packet[Stamp::size + head_size], body.data(), body.size());
      if (inject(packet.data(), size)) return;
    }
    const std::array message{Piece{const_cast<std::byte*>(head.data()), head_size},
                             Piece{const_cast<std::byte*>(body.data()), body.size()}};
    send_packed(message, head_size + body.size());
  });
}

Ticket FabricConnection::send(std::span<const Piece> message) {
  return in_turn([&] {
    const std::size_t size = checked_size(message, Access::LocalRead);
    check_message_size(size);
    throw_if_ended();
    throw_if_port_closed();
    if (size > traits().inline_size) {
      if (const auto ticket = send_in_place(message)) return *ticket;
    }
    send_packed(message, size);
    return Ticket{};
  });
}

/// Nothing if the provider cannot take the message in that many pieces.
std::optional<Ticket> FabricConnection::send_in_place(std::span<const Piece> message) {
  const auto first = std::ranges::find_if(message, &Piece::region);
  const std::span leading(message.begin(), first);
  const std::span rest(first, message.end());
  if (rest.empty() || rest.size() >= port_.capabilities().vectors) return std::nullopt;

  std::size_t copied = checked_size(leading, Access::LocalRead);
  Step step = begin_message(copied);
  std::byte* slot = send_slot(step.slot) + Stamp::size;
  gather(slot, leading);
  for (const Piece& piece : rest) {
    if (piece.size == 0) continue;
    if (piece.region != nullptr) {
      const bool described = port_.capabilities().local_regions;
      step.add(piece.data, piece.size,
               described ? attachment_.bindings->descriptor(*piece.region) : nullptr);
    } else {
      base::copy_bytes(slot + copied, piece.data, piece.size);
      step.add(slot + copied, piece.size, port_.slots_descriptor());
      copied += piece.size;
    }
  }
  ++sent_;
  const Ticket ticket = queue_.push(step);
  submit();
  return ticket;
}

/// Queues a write or a read as steps that the provider can take.
void FabricConnection::transfer(Step::Kind kind, std::span<const Piece> pieces, std::size_t size,
                                RemoteAddress at) {
  throw_if_ended();
  throw_if_port_closed();
  if (size == 0) return;
  const Capabilities& capabilities = port_.capabilities();
  const RemoteAddress start = side_.peer().translate(
      at, size, kind == Step::Kind::Write ? Access::RemoteWrite : Access::RemoteRead);
  std::array<void*, max_pieces> descriptors{};
  for (std::size_t i = 0; capabilities.local_regions && i < pieces.size(); ++i) {
    if (pieces[i].size == 0) continue;
    if (pieces[i].region == nullptr) {
      throw std::invalid_argument("this provider needs every local piece to be registered");
    }
    descriptors[i] = attachment_.bindings->descriptor(*pieces[i].region);
  }

  Step step{.kind = kind, .remote = {start.address, 0, start.key}};
  for (std::size_t i = 0; i < pieces.size(); ++i) {
    for (std::size_t done = 0; done < pieces[i].size;) {
      if (step.count == capabilities.vectors || step.remote.len == capabilities.max_transfer) {
        queue_.push(step);
        step.count = 0;
        step.remote.addr += std::exchange(step.remote.len, 0);
      }
      const std::size_t part =
          std::min(pieces[i].size - done, capabilities.max_transfer - step.remote.len);
      step.add(pieces[i].data + done, part, descriptors[i]);
      done += part;
    }
  }
  queue_.push(step);
  submit();
}

Ticket FabricConnection::write(std::span<const Piece> from, RemoteAddress to, const Head* notice) {
  return in_turn([&] {
    transfer(Step::Kind::Write, from, checked_size(from, Access::LocalRead), to);
    if (notice != nullptr) {
      send_packed(std::array{Piece{const_cast<std::byte*>(notice->data()), head_size}}, head_size);
    }
    return queue_.last_ticket();
  });
}

Ticket FabricConnection::read(std::span<const Piece> into, RemoteAddress from) {
  return in_turn([&] {
    transfer(Step::Kind::Read, into, checked_size(into, Access::LocalWrite), from);
    return queue_.last_ticket();
  });
}

/// Asking a provider for atomics can cost it the order of its writes, and calls use none.
Ticket FabricConnection::refuse_atomics() {
  return guarded([]() -> Ticket {
    throw TransportError(TransportError::Cause::Unavailable, "the fabric transport has no atomics");
  });
}

Ticket FabricConnection::fetch_add(const Piece& /*before*/, RemoteAddress /*word*/,
                                   std::uint64_t /*amount*/) {
  return refuse_atomics();
}

Ticket FabricConnection::compare_swap(const Piece& /*before*/, RemoteAddress /*word*/,
                                      std::uint64_t /*expected*/, std::uint64_t /*desired*/) {
  return refuse_atomics();
}

/// Posts what was just queued, without counting on a later poll if the provider can help it.
void FabricConnection::submit() {
  auto result = queue_.flush();
  while ((result == 0 || result == -FI_EAGAIN) && queue_.has_waiting()) {
    const bool reaped = port_.reap();
    result = queue_.flush();
    if (!reaped) break;
  }
  if (result != 0 && result != -FI_EAGAIN) note_failure(result, "a transfer");
  // Whoever is asleep must come back for it, and may have set no timer.
  if (queue_.has_waiting()) alarm_.note_activity();
}

RemoteAddress FabricConnection::expose(const Region& region) {
  return in_turn([&] {
    throw_if_port_closed();
    std::optional<Offer> offer;
    const RemoteAddress start = attachment_.bindings->expose(region, offer);
    if (offer) {
      side_.offer(*offer);
      if (side_.output_pending()) alarm_.note_activity();
    }
    return start;
  });
}

void FabricConnection::announce_ended_regions() {
  if (!attachment_.bindings->has_ended()) return;
  for (const std::uint64_t key : attachment_.bindings->take_ended()) side_.withdraw(key);
  if (side_.output_pending()) alarm_.note_activity();
}

}  // namespace rdmalib::fabric
