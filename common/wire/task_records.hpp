#pragma once

#include <cstring>

#include "common/wire/records.hpp"

/// What travels on the links of a task graph: between the client and a worker, and between two
/// workers. A link carries a stream of records. docs/internals/protocol.md describes them.
namespace rfaas::wire {

/// Names a task and its result, or a value that the client has put. Ids rise from 1, so a task
/// depends only on lower ones.
using ValueId = std::uint64_t;

/// Names a link within its lease, and is never used twice.
using LinkId = std::uint32_t;
inline constexpr LinkId client_link = 0;

/// Counts the resets of a lease's graph. A value that was sent in an earlier epoch is dropped.
using Epoch = std::uint16_t;

/// A result up to this size goes to the client with the report of its task.
inline constexpr std::size_t tiny_value = 32;

/// A value up to this size travels inside a record. A larger one is offered, and read or mapped.
inline constexpr std::size_t inline_value = 8000;

inline constexpr std::size_t max_record_size = std::size_t{256} << 20;

enum class RecordKind : std::uint8_t {
  // On every link.
  Value = 1,
  Offer,
  Return,
  // From the client.
  Task,
  Send,
  Free,
  Reset,
  Listen,
  Dial,
  Peer,
  Unlink,
  Synced,
  // From a worker.
  Report,
  Inventory,
  ResetDone,
  Listening,
  LinkFailed,
  Sync
};

/// The word that a record starts with. The body follows, padded to a multiple of 8 bytes.
struct RecordHeader {
  RecordKind kind{};
  std::uint8_t flag = 0;
  Epoch epoch = 0;
  std::uint32_t size = 0;
};
static_assert(sizeof(RecordHeader) == 8);

[[noreturn, gnu::noinline]] inline void throw_cut_short() {
  throw Error(ErrorCode::ProtocolError, "a record is cut short");
}

/// Takes a struct from the front of `bytes`, which a peer may be changing. Throws Error.
template <class Fixed>
[[gnu::always_inline]] inline Fixed take(base::Bytes& bytes) {
  if (bytes.size() < sizeof(Fixed)) throw_cut_short();
  Fixed fixed;
  std::memcpy(static_cast<void*>(&fixed), bytes.data(), sizeof fixed);
  bytes = bytes.subspan(sizeof fixed);
  return fixed;
}

// --- The frequent records, whose bodies start with one of these structs.

/// The value's bytes follow. With the flag, they are a TaskFailure.
struct ValueRecord {
  static constexpr RecordKind kind = RecordKind::Value;
  ValueId id = 0;
};

/// The sender keeps these bytes as they are until it gets the loan back.
struct OfferRecord {
  static constexpr RecordKind kind = RecordKind::Offer;
  ValueId id = 0;
  std::uint64_t loan = 0;
  std::uint64_t size = 0;
  rdmalib::RemoteAddress address{};
};

struct ReturnRecord {
  static constexpr RecordKind kind = RecordKind::Return;
  std::uint64_t loan = 0;
};

/// The arguments follow. Tasks with the flag run in the order in which they came.
struct TaskRecord {
  static constexpr RecordKind kind = RecordKind::Task;
  static constexpr std::uint64_t no_function = UINT32_MAX;  ///< It only waits for its inputs.
  ValueId id = 0;
  std::uint64_t function = 0;
};

/// The word that an argument of a task starts with.
struct TaskArgument {
  enum class Kind : std::uint8_t {
    Literal,  ///< `number` bytes follow, padded to a multiple of 8.
    Value,    ///< `number` is its id.
    List      ///< `number` ids follow.
  };
  Kind kind = Kind::Literal;
  std::uint64_t number = 0;

  [[nodiscard]] std::uint64_t word() const {
    return number | static_cast<std::uint64_t>(kind) << 56;
  }
  static TaskArgument of(std::uint64_t word) {
    return {static_cast<Kind>(word >> 56), word << 8 >> 8};
  }
};

/// Pass the value on over this link, as soon as it is here.
struct SendRecord {
  static constexpr RecordKind kind = RecordKind::Send;
  ValueId id = 0;
  std::uint64_t link = 0;
};

/// With the flag, a copy that has come in the present epoch stays.
struct FreeRecord {
  static constexpr RecordKind kind = RecordKind::Free;
  ValueId id = 0;
};

/// Announces a link to another worker. Values may be sent on it before it is connected.
struct PeerRecord {
  static constexpr RecordKind kind = RecordKind::Peer;
  static constexpr std::uint32_t elsewhere = UINT32_MAX;
  LinkId link = 0;
  std::uint32_t place = elsewhere;  ///< Of a peer in the same executor, which needs no connection.
  std::uint32_t same_host = 0;
  std::uint32_t moves = 0;  ///< 1 if this end is the one to move when the two share a core.
};

/// Drops all tasks and transfers, and begins the epoch in the record's header. It is a link's first
/// record too, and then has the flag and gets no answer.
struct ResetRecord {
  static constexpr RecordKind kind = RecordKind::Reset;
  std::uint64_t unused = 0;
};

/// With the flag, the peer will never again read what it has borrowed.
struct UnlinkRecord {
  static constexpr RecordKind kind = RecordKind::Unlink;
  std::uint64_t link = 0;
};

/// A task has ended. A tiny result follows, or with the flag a TaskFailure.
struct ReportRecord {
  static constexpr RecordKind kind = RecordKind::Report;
  ValueId id = 0;
  std::uint64_t size = 0;
  std::int64_t duration = 0;  ///< In nanoseconds. Negative if the function did not run.
  std::int64_t started = 0;   ///< In a traced lease, in nanoseconds of the worker's clock.
};

/// Set in an id of an Inventory if the worker has only mapped a peer's copy.
inline constexpr ValueId mapped_mark = ValueId{1} << 63;

/// Answers a Reset, after the Inventory records with the ids of all values that the worker has.
struct ResetDoneRecord {
  static constexpr RecordKind kind = RecordKind::ResetDone;
  ValueId running = 0;  ///< The task that is inside its function, or 0.
};

/// The worker is short of memory. It is answered once nothing that is under way could free any.
struct SyncRecord {
  static constexpr RecordKind kind = RecordKind::Sync;
  std::uint64_t number = 0;
};

/// With the flag, values have just been freed, and peers may still be giving them back.
struct SyncedRecord {
  static constexpr RecordKind kind = RecordKind::Synced;
  std::uint64_t number = 0;
};

// --- The rare ones, in the encoding of control messages.

/// Stands in for a value that could not be made, and becomes the result of all that depend on it.
struct TaskFailure {
  static constexpr std::uint32_t in_transit = UINT32_MAX;
  ErrorCode code = ErrorCode::FunctionFailed;
  std::uint32_t function = in_transit;  ///< Which failed, unless the value was lost on its way.
  std::string message{};
  static auto fields(auto& self, auto&& visit) {
    return visit(self.code, self.function, self.message);
  }
};

/// The body of Listen and Dial, and the input of Operation::OpenLink.
struct LinkOrder {
  LinkId link = client_link;
  rdmalib::TransportKind transport{};
  rdmalib::Token token{};  ///< Admits one peer.
  std::optional<rdmalib::Card> card{};
  std::chrono::milliseconds timeout{};
  WorkerAddress address{};  ///< For Dial.
  static auto fields(auto& self, auto&& visit) {
    return visit(self.link, self.transport, self.token, self.card, self.timeout, self.address);
  }
};

/// The body of Listening and LinkFailed, and the result of Operation::OpenLink.
struct LinkNews {
  LinkId link = client_link;
  WorkerAddress address{};
  std::string failure{};
  static auto fields(auto& self, auto&& visit) {
    return visit(self.link, self.address, self.failure);
  }
};

}  // namespace rfaas::wire
