#include "rdmalib/transport/fabric/inbox.hpp"

#include "rdmalib/transport/socket/socket_connection.hpp"

namespace rdmalib::fabric {

Inbox::Inbox(const Port& port) : port_(port) {
  fill_random(std::as_writable_bytes(std::span(&secret_, 1)));
  for (std::uint32_t slot = 0; slot < receive_slots; ++slot) {
    receives_[slot] = {
        {{}, true, slot}, {port.receive_slot(slot), max_packet_size}, port.slots_descriptor()};
    set_free(slot);
  }
}

std::ptrdiff_t Inbox::replenish() {
  for (; free_count_ > 0 && posted_ < port_.terms().receives; --free_count_, ++posted_) {
    Receive& receive = receives_[free_[free_count_ - 1]];
    const auto result = fi_recvv(port_.endpoint(), &receive.vector, &receive.descriptor, 1,
                                 FI_ADDR_UNSPEC, &receive.context);
    if (result != 0) return result == -FI_EAGAIN ? 0 : result;
  }
  return 0;
}

void Inbox::arrive(std::uint32_t slot, std::size_t size) {
  const Stamp stamp = Stamp::read(port_.receive_slot(slot));
  const bool from_peer = size >= Stamp::size && stamp.secret == secret_;
  if (!from_peer || size == Stamp::size) [[unlikely]] {
    greeted_ = greeted_ || from_peer;
    discard(slot);
    return;
  }
  --posted_;
  if (size < Stamp::size + head_size || size > max_packet_size) {
    throw_protocol_error("sent a message of an impossible size");
  }
  Place& place = ring_[stamp.number % ring_slots];
  if (static_cast<std::uint8_t>(stamp.number - taken_) >= ring_slots || place.waiting) {
    throw_protocol_error("sent a message that it had no credit for");
  }
  // The peer had the credit for this place, so the caller has finished with what was there.
  if (place.slot != no_slot) set_free(place.slot);
  place = {slot, static_cast<std::uint32_t>(size - Stamp::size), stamp.records, true};
}

void Inbox::discard(std::uint32_t slot) {
  --posted_;
  set_free(slot);
}

MutableBytes Inbox::take() {
  Place& place = ring_[taken_++ % ring_slots];
  place.waiting = false;
  return {port_.receive_slot(place.slot) + Stamp::size, place.size};
}

}  // namespace rdmalib::fabric
