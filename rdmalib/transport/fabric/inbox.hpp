#pragma once

#include "rdmalib/transport/fabric/port.hpp"
#include "rdmalib/transport/fabric/side_channel.hpp"

namespace rdmalib::fabric {

/// Keeps receives posted, and puts the messages that fill them back into their order.
class Inbox {
 public:
  explicit Inbox(const Port& port);

  /// What a message must show. Anybody on the fabric can send to an endpoint.
  [[nodiscard]] std::uint32_t secret() const { return secret_; }

  /// Posts the free slots, as far as the provider takes them. Returns 0 or its error.
  std::ptrdiff_t replenish();
  [[nodiscard]] bool has_free_slots() const { return free_count_ > 0; }
  [[nodiscard]] bool runs_low() const { return free_count_ > spare_receive_slots; }

  /// A receive has completed. Throws TransportError if the peer has overrun its credit.
  void arrive(std::uint32_t slot, std::size_t size);

  /// A receive has failed, as one does for a stranger's message that is too long.
  void discard(std::uint32_t slot);

  /// Whether the next message has come, even if records that it counts have not.
  [[nodiscard]] bool has_next() const { return ring_[taken_ % ring_slots].waiting; }
  [[nodiscard]] bool ready(const PeerRecords& peer) const {
    return has_next() && peer.has_heard(ring_[taken_ % ring_slots].records);
  }
  MutableBytes take();

  [[nodiscard]] bool greeted() const { return greeted_; }
  [[nodiscard]] std::uint64_t taken() const { return taken_; }

 private:
  static constexpr std::uint32_t no_slot = receive_slots;

  struct Place {
    std::uint32_t slot = no_slot;
    std::uint32_t size = 0;
    std::uint32_t records = 0;
    bool waiting = false;
  };

  /// All that the provider may look at until the receive completes.
  struct Receive {
    Context context;
    iovec vector;
    void* descriptor;
  };

  void set_free(std::uint32_t slot) { free_[free_count_++] = slot; }

  const Port& port_;
  std::uint32_t secret_ = 0;
  bool greeted_ = false;
  std::uint64_t taken_ = 0;
  std::size_t posted_ = 0;
  std::size_t free_count_ = 0;
  std::array<Place, ring_slots> ring_{};
  std::array<std::uint32_t, receive_slots> free_{};
  std::array<Receive, receive_slots> receives_{};
};

}  // namespace rdmalib::fabric
