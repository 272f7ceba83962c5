#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <span>
#include <stdexcept>
#include <string>

#include "base/bytes.hpp"
#include "base/os/clock.hpp"
#include "rdmalib/transport/domain.hpp"

namespace rdmalib {

/// A connection could not be made, or has failed for good.
class TransportError : public std::runtime_error {
 public:
  enum class Cause {
    Unavailable,   ///< This machine cannot use the transport, or not at that address.
    Unreachable,   ///< Nobody answered in time.
    Refused,       ///< The listener turned down the token.
    Disconnected,  ///< One end closed, or the peer died.
    AccessDenied,  ///< A stale key, a range outside the region, or a missing access flag.
    Protocol       ///< The peer sent what no correct peer of this version would.
  };

  TransportError(Cause cause, const std::string& message)
      : std::runtime_error(message), cause_(cause) {}
  [[nodiscard]] Cause cause() const { return cause_; }

 private:
  Cause cause_;
};

/// Each end of a connection owns a ring of registered slots that the other end writes messages
/// into, in turn. A message is a head of fixed size and a body, which is 16-byte aligned on
/// arrival. With the 8 bytes that a transport may keep in front, the head and 16 bytes of body fill
/// one cache line.
inline constexpr std::size_t ring_slots = 32;
inline constexpr std::size_t head_size = 40;
inline constexpr std::size_t max_body_size = 8192;
using Head = std::array<std::byte, head_size>;

/// The most pieces that one operation takes. A back end splits or packs them to suit its device.
inline constexpr std::size_t max_pieces = 32;

/// Local memory for an operation, inside `region`. Where Traits::needs_local_regions is false,
/// `region` may be null.
struct Piece {
  std::byte* data = nullptr;
  std::size_t size = 0;
  const Region* region = nullptr;
};

/// How a peer names a byte of registered memory. Later bytes have later addresses.
struct RemoteAddress {
  std::uint64_t address = 0;
  std::uint64_t key = 0;
};

/// Names an operation that borrows local memory. Tickets complete in order; Ticket{} always has.
enum class Ticket : std::uint64_t {};

struct Traits {
  bool shares_memory = false;        ///< `view` works.
  bool needs_local_regions = false;  ///< Local pieces must be registered.
  bool needs_polling = false;        ///< Transfers advance only while both ends poll.
  bool batches = false;              ///< Messages that are posted together cost less.
  bool has_atomics = false;
  std::size_t inline_size = 0;   ///< A message up to this size, head included, goes inline.
  std::size_t max_transfer = 0;  ///< Larger operations are split. 0 if there is no such limit.
};

/// One end of a reliable, ordered connection. One thread may use it at a time.
///
/// Credits are the caller's business: it sends message n + ring_slots only once it knows that the
/// peer has finished with message n. Answering each request, with at most ring_slots of them
/// unanswered, keeps that rule in both directions.
///
/// No operation waits for the peer's program, and none allocates once the connection is warm. Any
/// may throw TransportError, after which the connection is dead and throws that first error again.
/// Destroying it closes it: borrowed memory is free again, and the peer's operations stop arriving,
/// except that a peer that shares memory keeps its mappings until it notices or ends.
class Connection {
 public:
  Connection(const Connection&) = delete;
  Connection& operator=(const Connection&) = delete;
  virtual ~Connection() = default;

  [[nodiscard]] const Traits& traits() const { return traits_; }
  [[nodiscard]] virtual Domain& domain() = 0;

  /// Writes a message into the peer's next slot and notifies the peer. Copies before it returns.
  virtual void send(const Head& head, base::Bytes body) = 0;

  /// The same, but where Traits::batches is set the message may wait for others, until `flush` or
  /// until any other operation that sends.
  virtual void post(const Head& head, base::Bytes body) { send(head, body); }
  virtual void flush() {}

  /// As `send`, with no copy where the transport can avoid it. The pieces hold the head and then
  /// the body, and are borrowed until the ticket completes; the list itself is not. A piece with no
  /// region is copied before this returns, on every transport.
  virtual Ticket send(std::span<const Piece> message) = 0;

  /// Advances all transfers and returns the next message, head and body, or an empty span. Its
  /// bytes may be changed in place, and last until the peer has the credit to reuse the slot.
  /// Messages that were delivered before the peer closed come before the error. The death of a
  /// peer that shares memory may go unseen until `arm` or `sleep`.
  virtual base::MutableBytes poll() = 0;

  /// Lets the peer reach `region`, which belongs to domain(), and returns the address of its first
  /// byte. Cheap after the first time.
  virtual RemoteAddress expose(const Region& region) = 0;

  /// Writes the pieces, one after another, into the peer's memory. A `notice` is sent as a message
  /// with no body, and arrives only after these bytes and those of earlier writes have arrived.
  /// Completion frees the pieces; a refusal may show only later, as a failed connection.
  virtual Ticket write(std::span<const Piece> from, RemoteAddress to, const Head* notice) = 0;

  /// Fills the pieces from the peer's memory. Sees all earlier writes on this connection.
  virtual Ticket read(std::span<const Piece> into, RemoteAddress from) = 0;

  /// Both act on an aligned 8-byte word and put its earlier value into the 8 bytes of `before`.
  /// They are atomic against each other, and not against the owner's CPU.
  virtual Ticket fetch_add(const Piece& before, RemoteAddress word, std::uint64_t amount) = 0;
  virtual Ticket compare_swap(const Piece& before, RemoteAddress word, std::uint64_t expected,
                              std::uint64_t desired) = 0;

  /// Advances all transfers, keeping messages for `poll`, and says whether the ticket is complete.
  virtual bool completed(Ticket ticket) = 0;

  /// Whether something that was sent leaves only if this end polls. See Traits::needs_polling.
  [[nodiscard]] virtual bool has_unsent() const { return false; }

  /// The peer's memory as mapped here: read-only unless `access` has RemoteWrite. Checked as a
  /// read or write is. Null on a transport that does not share memory. It stays mapped for as long
  /// as the peer keeps it registered and this connection lives.
  virtual std::byte* view(RemoteAddress /*start*/, std::size_t /*size*/, Access /*access*/) {
    return nullptr;
  }

  /// To sleep without missing anything: arm, look once more with `poll` or `completed`, and only
  /// then wait for wake_descriptor() to be readable. It becomes so when a message arrives, a ticket
  /// completes, a transfer can advance or the connection fails, and now and then for no reason.
  /// Arming holds for one wake-up, and clears the one before.
  virtual void arm() = 0;
  [[nodiscard]] virtual int wake_descriptor() const = 0;

  /// Sleeps until `poll` may have a message, or until the deadline. It arms by itself, and returns
  /// at once if a message is already there.
  virtual void sleep(base::Deadline deadline) = 0;

  /// Lets the destructor return at once, without giving what was sent a moment to arrive.
  virtual void abandon_output() {}

  /// The id of the peer's process, if it shares memory with this one and is visible from here.
  [[nodiscard]] virtual std::optional<int> peer_process() const { return std::nullopt; }

 protected:
  Connection() = default;
  void set_traits(const Traits& traits) { traits_ = traits; }

 private:
  Traits traits_;
};

}  // namespace rdmalib
