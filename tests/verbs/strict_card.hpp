#pragma once

#include <infiniband/verbs.h>

#include <climits>
#include <cstdint>
#include <set>
#include <string>
#include <vector>

namespace rdmalib::verbs::test {

inline constexpr std::uint16_t strict_lid = 77;

/// What the device claims to be. No limit is raised above the real device's.
struct Profile {
  std::uint32_t max_inline = UINT32_MAX;   ///< Creating a queue pair with more fails.
  std::uint32_t max_send_wr = UINT32_MAX;  ///< Likewise, and no attribute tells this either.
  int max_qp_wr = INT_MAX;
  int max_sge = INT_MAX;
  int max_sge_rd = INT_MAX;
  int max_rd_atom = INT_MAX;
  std::uint32_t max_msg_sz = UINT32_MAX;
  bool atomics = true;
  bool iwarp = false;            ///< No immediates, and iWARP's other demands.
  bool scripted_events = false;  ///< Asynchronous events come from `raise` alone.
  bool infiniband = false;       ///< Its port has the LID `strict_lid`, and packets go by that.
  int thread_domains = 0;        ///< How many it has. While one is free, queues must be in one.
};

/// Ways to misuse a card. Soft-RoCE forgives most of them.
enum class Fault {
  SendQueueOverflow,
  TooFewSignals,
  BufferChangedInFlight,
  InlineTooLarge,
  ImmediateUnsupported,
  PassiveSideSpokeFirst,
  ReadSinkNotRemotelyWritable,
  ReadDepthTooLarge,
  AtomicUnsupported,
  AtomicMisaligned,
  EmptyScatterEntry,
  TooManyScatterEntries,
  MessageTooLarge,
  UnregisteredBuffer,
  ReceiveQueueOverflow,
  ReceiveWithoutBuffer,
  ConnectedWithoutReceives,
  ReceiveRetriesAllowed,
  PrivateDataTooLong,
  WrongLid,
  OutsideThreadDomain,
  CompletionQueueTooSmall,
  RemoteWriteWithoutLocalWrite,
  RegisteredBeforeForkInit,
  UnacknowledgedEvent,
  DestroyedWhileConnected,
  DestroyedOutOfOrder,
  Leaked
};

struct Counts {
  std::uint64_t doorbells = 0;  ///< Calls of ibv_post_send.
  std::uint64_t requests = 0;
  std::uint64_t inlined = 0;
  std::uint64_t signalled = 0;
  std::uint64_t fenced = 0;
  std::uint64_t receive_batches = 0;
  std::uint64_t protection_domains = 0;
  std::uint64_t pinned_bytes = 0;
  std::uint64_t relaxed_bytes = 0;          ///< Those pinned with relaxed ordering.
  std::uint64_t lockless_polls = 0;         ///< That found something.
  std::vector<ibv_ah_attr> paths{};         ///< As they were asked for, without rdma_cm.
  std::vector<std::uint16_t> partitions{};  ///< Their indexes.
};

/// While one exists, this program's calls to rdma-core are checked on their way to the real device,
/// and the fields of failed completions that a card leaves undefined hold lies. A fault that the
/// test has not taken by the end fails it. Make it before any verbs object, and destroy it after.
class StrictCard {
 public:
  explicit StrictCard(const Profile& profile = {});
  StrictCard(const StrictCard&) = delete;
  StrictCard& operator=(const StrictCard&) = delete;
  ~StrictCard();

  static std::set<Fault> take_faults();
  static Counts take_counts();
  static void look_for_leaks();
  static void raise(const ibv_async_event& event);

  /// The kernel always claims to need ibv_fork_init. This undoes a call of it.
  static void forget_fork_init();
};

}  // namespace rdmalib::verbs::test
