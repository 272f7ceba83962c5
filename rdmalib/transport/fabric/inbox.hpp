#pragma once

#include "base/os/mapping.hpp"
#include "rdmalib/transport/fabric/side_channel.hpp"

namespace rdmalib::fabric {

/// Keeps a copy of each of a connection's messages, and puts them back into their order.
class Inbox {
 public:
  /// Takes what follows a stamp. Throws TransportError if no correct peer would have sent it.
  void arrive(const Stamp& stamp, base::Bytes message);

  /// Whether the next message has come, even if records that it counts have not.
  [[nodiscard]] bool has_next() const { return ring_[taken_ % ring_slots].waiting; }
  [[nodiscard]] bool ready(const PeerRecords& peer) const {
    return has_next() && peer.has_heard(ring_[taken_ % ring_slots].records);
  }
  base::MutableBytes take() {
    ring_[taken_ % ring_slots].waiting = false;
    return bytes_at(taken_++ % ring_slots);
  }

  [[nodiscard]] bool greeted() const { return greeted_; }
  [[nodiscard]] std::uint64_t taken() const { return taken_; }

 private:
  struct Place {
    std::uint32_t size = 0;
    std::uint32_t records = 0;
    bool waiting = false;
  };

  [[nodiscard]] base::MutableBytes bytes_at(std::size_t place) const {
    return {slots_.data() + place * slot_size + Stamp::size, ring_[place].size};
  }

  base::Mapping slots_ = base::Mapping::anonymous(ring_slots * slot_size);
  bool greeted_ = false;
  std::uint64_t taken_ = 0;
  std::array<Place, ring_slots> ring_{};
};

}  // namespace rdmalib::fabric
