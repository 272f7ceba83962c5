#include "rdmalib/transport/fabric/inbox.hpp"

#include "rdmalib/transport/socket/socket_connection.hpp"

namespace rdmalib::fabric {

void Inbox::arrive(const Stamp& stamp, base::Bytes message) {
  if (message.empty()) [[unlikely]] {
    greeted_ = true;
    return;
  }
  if (message.size() < head_size || message.size() > max_message_size) {
    throw_protocol_error("sent a message of an impossible size");
  }
  const std::size_t place = stamp.number % ring_slots;
  if (static_cast<std::uint8_t>(stamp.number - taken_) >= ring_slots || ring_[place].waiting) {
    throw_protocol_error("sent a message that it had no credit for");
  }
  // The peer had the credit for this place, so the caller has finished with what was there.
  ring_[place] = {static_cast<std::uint32_t>(message.size()), stamp.records, true};
  base::copy_bytes(bytes_at(place).data(), message.data(), message.size());
}

}  // namespace rdmalib::fabric
