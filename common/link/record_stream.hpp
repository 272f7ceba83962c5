#pragma once

#include <utility>
#include <vector>

#include "common/wire/task_records.hpp"

namespace rfaas::link {

struct Record {
  wire::RecordHeader header;
  base::Bytes body;
};

/// Carries records of any size both ways over a connection, and keeps its credits. Unlike calls,
/// records are not answered one for one, so each message says how many its sender has consumed.
/// Whatever takes the connection may throw TransportError or Error.
class RecordStream {
 public:
  /// Room for the body of a record that leaves with a later `flush`.
  std::byte* add(wire::RecordHeader header) {
    const std::size_t size = sizeof header + base::round_up(header.size, 8);
    if (size > output_.size() - end_) [[unlikely]] {
      make_room(size);
    }
    std::byte* record = &output_[std::exchange(end_, end_ + size)];
    base::store(record + size - 8, std::uint64_t{0});
    std::memcpy(record, &header, sizeof header);
    return record + sizeof header;
  }

  [[nodiscard]] std::size_t unsent() const { return end_ - begin_; }

  /// Sends as much as the credits allow. The rest follows as `next` brings more.
  void flush(rdmalib::Connection& connection, std::uint16_t note);

  /// The next whole record, which lasts until the next use of this stream other than `add`.
  /// Nothing may be flushed while a message has records left, as that would give its slot away.
  bool next(rdmalib::Connection& connection, Record& record);

  [[nodiscard]] bool is_between_messages() const { return input_.empty(); }

  /// What the peer gave to `flush` last.
  [[nodiscard]] std::uint16_t peers_note() const { return peers_note_; }

 private:
  /// The start of a message. The stream's bytes follow at once, so a small record shares its line.
  struct Prefix {
    std::uint16_t size = 0;
    std::uint16_t consumed = 0;
    std::uint16_t note = 0;
    std::uint16_t unused = 0;
  };
  static constexpr std::size_t bytes_in_head = rdmalib::head_size - sizeof(Prefix);

  /// The slots beyond these are for messages that only return credits, so two ends that have both
  /// filled their windows still hear from each other.
  static constexpr std::uint16_t window = rdmalib::ring_slots - 4;
  static constexpr std::uint16_t credits_per_message = 8;

  [[nodiscard]] std::uint16_t outstanding() const {
    return static_cast<std::uint16_t>(sent_ - acknowledged_);
  }
  void make_room(std::size_t size);
  void send_due(rdmalib::Connection& connection);
  void send_message(rdmalib::Connection& connection, std::size_t size);
  bool receive(rdmalib::Connection& connection);
  bool assemble(Record& record);

  std::vector<std::byte> output_;
  std::size_t begin_ = 0;
  std::size_t end_ = 0;
  std::size_t due_ = 0;  // How many of the unsent bytes have been flushed.
  std::uint16_t note_ = 0;

  base::Bytes input_;               // What is left of the latest message.
  std::vector<std::byte> partial_;  // A record that spans messages.
  bool partial_is_whole_ = false;
  std::uint16_t peers_note_ = 0;

  // Counts of messages, modulo 2^16.
  std::uint16_t sent_ = 0;
  std::uint16_t acknowledged_ = 0;
  std::uint16_t received_ = 0;
  std::uint16_t credited_ = 0;
};

}  // namespace rfaas::link
