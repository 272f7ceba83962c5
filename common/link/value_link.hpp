#pragma once

#include <deque>
#include <map>
#include <memory>
#include <optional>
#include <string>

#include "common/link/record_stream.hpp"
#include "common/link/value.hpp"

namespace rfaas::link {

/// One end of a link in a task graph. It carries records, and moves values: a small one inside a
/// record, and a large one as a loan that the peer reads or maps. Records may be added before it
/// has a connection. One thread uses it at a time, and a failure is recorded and never thrown.
class ValueLink : public std::enable_shared_from_this<ValueLink> {
 public:
  /// Its functions may add to any link, and flush any but the one that is being polled.
  class Owner {
   public:
    /// May throw Error, which fails the link.
    virtual void on_record(ValueLink& link, const Record& record) = 0;
    virtual void on_value(wire::ValueId id, Value value) = 0;

    enum class Urgency : std::uint8_t {
      Now,   ///< The value is here.
      Next,  ///< It is the next to be read.
      Later  ///< Others are being read.
    };

    /// Memory for a value. Throws OutOfMemory. Unless it is for now, null means to ask again.
    virtual std::shared_ptr<Block> allocate(std::size_t size, Urgency urgency) = 0;

   protected:
    Owner() = default;
    Owner(const Owner&) = default;
    Owner& operator=(const Owner&) = default;
    ~Owner() = default;
  };

  /// Both the owner and its `epoch` outlast every use of the link but its destruction.
  ValueLink(wire::LinkId id, Owner& owner, const wire::Epoch& epoch)
      : id_(id), owner_(owner), epoch_(epoch) {}

  [[nodiscard]] wire::LinkId id() const { return id_; }

  void open(std::unique_ptr<rdmalib::Connection> connection);
  [[nodiscard]] bool is_open() const { return connection_ && !failure_; }
  [[nodiscard]] const std::optional<std::string>& failure() const { return failure_; }
  void fail(std::string reason);

  /// Ends its use. What was mapped through it stays mapped. With `keep_loans`, so does what a peer
  /// that shares memory has borrowed, for as long as this object lives.
  void close(bool keep_loans = false);
  [[nodiscard]] bool has_loans() const { return !loans_.empty(); }

  template <class Fixed>
  void add(const Fixed& fixed, base::Bytes tail = {}, bool flag = false) {
    std::byte* body = stream_.add(
        {Fixed::kind, flag, epoch_, static_cast<std::uint32_t>(sizeof fixed + tail.size())});
    std::memcpy(body, &fixed, sizeof fixed);
    if (!tail.empty()) base::copy_bytes(body + sizeof fixed, tail.data(), tail.size());
  }
  void add(wire::RecordKind kind, base::Bytes body = {}) {
    base::copy_bytes(stream_.add({kind, 0, epoch_, static_cast<std::uint32_t>(body.size())}),
                     body.data(), body.size());
  }
  void add_value(wire::ValueId id, const Value& value) {
    if (value.size() > wire::inline_value) {
      lend(id, value);
    } else {
      add(wire::ValueRecord{id}, value.bytes(), value.is_failure());
    }
  }

  [[nodiscard]] std::size_t unsent() const { return stream_.unsent(); }

  /// The peer sees `note` as `peers_note`.
  void flush(std::uint16_t note = 0);
  [[nodiscard]] std::uint16_t peers_note() const { return stream_.peers_note(); }

  /// Hands what has come to the owner. Returns whether anything has happened, a failure included.
  bool poll();

  /// Whether a transfer is under way that stands still unless this end polls.
  [[nodiscard]] bool needs_polling() const;

 private:
  friend class LinkWaiter;
  class MappedBlock;

  struct Arrival {
    wire::OfferRecord offer;
    wire::Epoch epoch = 0;
    std::shared_ptr<Block> block{};  ///< Null until it is being read.
    rdmalib::Ticket ticket{};
  };

  void lend(wire::ValueId id, const Value& value);
  void take_value(const Record& record);
  void take_offer(const Record& record);
  bool advance_arrivals();
  bool begin_read(Arrival& arrival);
  void give_back(std::uint64_t loan);

  wire::LinkId id_;
  Owner& owner_;
  const wire::Epoch& epoch_;
  RecordStream stream_;
  std::optional<std::string> failure_;
  bool armed_ = false;
  bool must_flush_ = false;  // The peer waits for something that this link has added by itself.
  std::uint16_t note_ = 0;

  std::vector<std::pair<wire::ValueId, Value>> waiting_to_lend_;  // Until it is open.
  std::map<std::uint64_t, Value> loans_;
  std::uint64_t loan_count_ = 0;
  std::deque<Arrival> arrivals_;
  std::size_t reading_ = 0;  // The first so many of those.

  std::unique_ptr<rdmalib::Connection> connection_;  // Closes before the memory that it uses goes.
};

}  // namespace rfaas::link
