#pragma once

#include <vector>

#include "rdmalib/transport/tcp/outbox.hpp"

namespace rdmalib::tcp {

/// Acts on the peer's stream of frames, and puts what they ask for into an Outbox. It has no
/// socket: the caller fills room() and then calls received(), which throws TransportError on a bad
/// frame.
class Inbox {
 public:
  /// Where the next bytes go: into `direct` until that is full, and then into `staging`.
  struct Room {
    base::MutableBytes direct;
    base::MutableBytes staging;
    Registration::Hold hold;  ///< To be let go before received().
  };

  explicit Inbox(Outbox& outbox);

  Room room();
  void received(std::size_t size);

  void expose(const std::shared_ptr<Registration>& registration);

  /// The next reply that is not yet spoken for has `size` bytes, which go into `pieces`.
  void expect_reply(std::span<const Piece> pieces, std::size_t size);

  [[nodiscard]] bool has_message() const { return taken_ != messages_; }
  base::MutableBytes take_message();

  [[nodiscard]] std::uint64_t messages() const { return messages_; }
  [[nodiscard]] std::uint64_t replies() const { return replies_; }
  [[nodiscard]] std::uint64_t replies_expected() const { return replies_ + reply_sizes_.size(); }

 private:
  /// Up to about this size, copying a payload costs less than a second system call for it.
  static constexpr std::size_t staging_size = 128 << 10;
  static constexpr std::size_t body_padding = 8;  ///< In front of a head, to align its body.
  static constexpr std::size_t slot_size = base::round_up(body_padding + max_message_size, 64);

  [[nodiscard]] std::byte* slot(std::uint64_t number) const;
  void begin(const Frame& frame);
  void begin_message();
  void begin_reply();
  void begin_access(Access wanted);
  Registration::Hold hold_target();
  void advance_destination(std::size_t size);
  void deny();

  Outbox* outbox_;
  base::Mapping memory_;  ///< The staging area, and then the slots.
  std::size_t staged_ = 0;

  Frame frame_;
  base::MutableBytes destination_;  ///< Where the frame's payload goes next. Empty between frames.
  std::uint64_t payload_left_ = 0;
  std::shared_ptr<Registration> target_;  ///< The region that destination_ is in, for a Write.
  bool denied_ = false;

  std::array<std::size_t, ring_slots> message_sizes_{};
  std::uint64_t messages_ = 0;
  std::uint64_t taken_ = 0;

  Fifo<std::size_t> reply_sizes_;
  Fifo<base::MutableBytes> reply_pieces_;
  std::uint64_t replies_ = 0;

  std::vector<std::shared_ptr<Registration>> exposed_;
};

}  // namespace rdmalib::tcp
