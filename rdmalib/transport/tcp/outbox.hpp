#pragma once

#include "base/os/mapping.hpp"
#include "rdmalib/transport/fifo.hpp"
#include "rdmalib/transport/socket/keyed_domain.hpp"
#include "rdmalib/transport/tcp/frame.hpp"

namespace rdmalib::tcp {

/// What waits for room in the socket. Frames and messages are copied; bulk data is only pointed to.
class Outbox {
 public:
  void add(const Frame& frame);
  void add_borrowed(base::Bytes bytes);

  /// Throws std::length_error if a whole ring of messages is still here.
  void check_credit() const;

  /// Adds a message's frame, and returns room for the message, to be filled before the next flush.
  std::byte* add_message(std::size_t size);

  /// A reply to a read, whose bytes are taken from the region as the socket has room for them.
  void add_reply(base::Bytes bytes, std::shared_ptr<Registration> source);
  void add_reply(std::uint64_t word);

  /// Sends what the socket takes. False if the socket has failed. Throws TransportError if a region
  /// has ended in the middle of a reply.
  bool flush(int socket);

  [[nodiscard]] bool empty() const { return spans_.empty(); }
  [[nodiscard]] std::uint64_t bytes_added() const { return added_; }
  [[nodiscard]] std::uint64_t bytes_sent() const { return sent_; }

 private:
  enum class Ends : std::uint8_t { Nothing, Message, Reply };

  struct Span {
    const std::byte* data = nullptr;  ///< Null if the bytes are in `copy`.
    std::size_t size = 0;
    Ends ends = Ends::Nothing;
    std::shared_ptr<Registration> source{};
    FrameBytes copy{};
  };

  static constexpr std::size_t slot_size = frame_size + max_message_size;

  void push(Span span);
  void begin_reply(std::size_t size);
  void discard(std::size_t size);

  Fifo<Span> spans_;
  std::size_t front_sent_ = 0;
  std::uint64_t added_ = 0;
  std::uint64_t sent_ = 0;
  std::size_t replies_ = 0;
  base::Mapping buffer_ =
      base::Mapping::anonymous((ring_slots + 1) * slot_size);  // One more, to wrap around.
  std::size_t next_message_ = 0;
  std::size_t messages_ = 0;
};

}  // namespace rdmalib::tcp
