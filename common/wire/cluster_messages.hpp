#pragma once

#include <optional>

#include "common/wire/records.hpp"

/// Between a resource manager and its nodes, and between it and the commands that report on it.
///
/// A link to a node needs the owner's key. Either end may dial: the node sends Join, or is asked
/// for it with Invite. From then on it reports each change, and the resource manager believes it.
namespace rfaas::wire {

/// Since 1970, in UTC.
using Timestamp = std::chrono::milliseconds;

inline Timestamp timestamp_now() {
  return std::chrono::floor<Timestamp>(std::chrono::system_clock::now().time_since_epoch());
}

/// A share only ever moves down this list. A client that comes through a database starts its share
/// as Running.
enum class ShareState : std::uint8_t {
  Reserving = 1,  ///< The resource manager has asked the node for it.
  Reserved = 2,   ///< The node holds it for a client that has not claimed it yet.
  Running = 3,
  Ended = 4,   ///< Its figures are final.
  Lost = 5,    ///< Its node died. The figures are those of the last report.
  Expired = 6  ///< It was never claimed.
};

struct ShareRecord {
  Id share{};
  Id lease{};
  std::string tenant{};
  std::string node{};
  ShareState state = ShareState::Reserving;
  bool granted = false;  ///< A resource manager placed it.
  std::uint32_t cores = 0;
  std::uint64_t memory_mib = 0;
  Timestamp started{};
  Timestamp updated{};
  UsageFigures usage{};
  LeaseLabel label{};
  Activity activity{};
  static auto fields(auto& self, auto&& visit) {
    return visit(self.share, self.lease, self.tenant, self.node, self.state, self.granted,
                 self.cores, self.memory_mib, self.started, self.updated, self.usage, self.label,
                 self.activity);
  }
};

struct CachedLibrary {
  std::string tenant{};
  Digest digest{};
  bool operator==(const CachedLibrary&) const = default;
  static auto fields(auto& self, auto&& visit) { return visit(self.tenant, self.digest); }
};

/// A node tells of this many libraries, those that it used last.
inline constexpr std::size_t max_reported_libraries = 16;

/// What has changed at a node. Sent as a request, it is answered once its shares are on disk.
struct Report {
  static constexpr MessageType type{400};
  using Reply = Done;
  std::vector<ShareRecord> shares{};
  bool draining = false;
  std::optional<std::vector<CachedLibrary>> libraries{};  ///< All of them, if any changed.
  static auto fields(auto& self, auto&& visit) {
    return visit(self.shares, self.draining, self.libraries);
  }
};

/// The timeout that a link must be dialled with. A node that used another has not joined, and dials
/// again.
struct Joined {
  static constexpr MessageType type{401};
  std::chrono::milliseconds timeout{};
  static auto fields(auto& self, auto&& visit) { return visit(self.timeout); }
};

struct Join {
  static constexpr MessageType type{402};
  using Reply = Joined;
  Id instance{};  ///< New at each start of the executor manager.
  std::string name{};
  std::string host{};  ///< Where clients reach it. Empty for the address that the link comes from.
  std::uint16_t port = 0;
  std::uint32_t cores = 0;
  std::uint64_t memory_mib = 0;
  bool admits_tenants = false;
  Report state{};  ///< Every share that it holds.
  static auto fields(auto& self, auto&& visit) {
    return visit(self.instance, self.name, self.host, self.port, self.cores, self.memory_mib,
                 self.admits_tenants, self.state);
  }
};

/// Also takes back a Remove. Refused by a node that is linked through an earlier invitation.
struct Invite {
  static constexpr MessageType type{403};
  using Reply = Join;
  std::string name{};  ///< What the operator has called it.
  static auto fields(auto& self, auto&& visit) { return visit(self.name); }
};

/// Sets a share aside for a tenant to claim within `lifetime`.
struct Reserve {
  static constexpr MessageType type{404};
  using Reply = Done;
  Id share{};
  Id lease{};
  std::string tenant{};
  std::uint32_t cores = 0;
  std::uint64_t memory_mib_per_core = 0;
  std::chrono::milliseconds lifetime{};
  static auto fields(auto& self, auto&& visit) {
    return visit(self.share, self.lease, self.tenant, self.cores, self.memory_mib_per_core,
                 self.lifetime);
  }
};

/// Frees a reservation that no client has heard of.
struct Withdraw {
  static constexpr MessageType type{405};
  Id share{};
  static auto fields(auto& self, auto&& visit) { return visit(self.share); }
};

/// The node drains, and ends with Leave.
struct Remove {
  static constexpr MessageType type{406};
  std::optional<std::chrono::milliseconds> grace{};  ///< By default the node's own.
  static auto fields(auto& self, auto&& visit) { return visit(self.grace); }
};

/// A removed node is empty, and its usage is recorded. It stays away until invited or restarted.
struct Leave {
  static constexpr MessageType type{407};
  static auto fields(auto& /*self*/, auto&& visit) { return visit(); }
};

/// Somebody is watching, so the node reports its running shares now.
struct Refresh {
  static constexpr MessageType type{408};
  static auto fields(auto& /*self*/, auto&& visit) { return visit(); }
};

/// The node ends its shares of this lease, and tells their client who did it.
struct EndLease {
  static constexpr MessageType type{409};
  Id lease{};
  std::string tenant{};
  std::string by{};
  static auto fields(auto& self, auto&& visit) { return visit(self.lease, self.tenant, self.by); }
};

enum class NodeState : std::uint8_t { Up = 1, Draining = 2, Down = 3 };

struct NodeRow {
  std::string name{};
  std::string host{};
  std::uint16_t port = 0;
  NodeState state = NodeState::Down;
  std::uint32_t cores = 0;
  std::uint32_t free_cores = 0;
  std::uint64_t memory_mib = 0;
  std::uint64_t free_memory_mib = 0;
  std::string problem{};  ///< Why it is down.
  std::uint32_t held_cores = 0;
  Activity activity{};  ///< Its restarts and last error include those of leases that have ended.
  static auto fields(auto& self, auto&& visit) {
    return visit(self.name, self.host, self.port, self.state, self.cores, self.free_cores,
                 self.memory_mib, self.free_memory_mib, self.problem, self.held_cores,
                 self.activity);
  }
};

/// A list of nodes, with commas between them, is cut short at about this many bytes.
inline constexpr std::size_t max_node_list = 2048;

struct LeaseRow {
  std::string lease{};
  std::string tenant{};
  ShareState state = ShareState::Reserving;  ///< The furthest that any of its shares has come.
  std::uint32_t cores = 0;
  std::uint64_t memory_mib = 0;
  std::string nodes{};
  Timestamp started{};
  std::uint64_t calls = 0;
  LeaseLabel label{};
  Activity activity{};
  static auto fields(auto& self, auto&& visit) {
    return visit(self.lease, self.tenant, self.state, self.cores, self.memory_mib, self.nodes,
                 self.started, self.calls, self.label, self.activity);
  }
};

/// One ended lease, or the sum of a tenant's. Nanoseconds would overflow at 292 core-years.
struct UsageRow {
  std::string lease{};
  std::string tenant{};
  std::string nodes{};
  std::uint64_t leases = 0;
  std::uint64_t incomplete = 0;  ///< Those of them that lost a node.
  Timestamp started{};
  Timestamp ended{};
  std::chrono::microseconds core_time{};
  std::chrono::microseconds cpu_time{};
  std::uint64_t peak_memory_bytes = 0;
  std::uint64_t calls = 0;
  std::chrono::microseconds function_time{};
  std::chrono::microseconds hot_polling_time{};
  LeaseLabel label{};
  static auto fields(auto& self, auto&& visit) {
    return visit(self.lease, self.tenant, self.nodes, self.leases, self.incomplete, self.started,
                 self.ended, self.core_time, self.cpu_time, self.peak_memory_bytes, self.calls,
                 self.function_time, self.hot_polling_time, self.label);
  }
};

inline constexpr std::size_t rows_per_page =
    1000;  // With the longest texts, they still fit a frame.

/// Part of a list. Ask again with `next` as `after`, until `next` is empty.
template <class Row, std::uint16_t Type>
struct Page {
  static constexpr MessageType type{Type};
  std::vector<Row> rows{};
  std::string next{};
  static auto fields(auto& self, auto&& visit) { return visit(self.rows, self.next); }
};

struct ListNodes {
  static constexpr MessageType type{420};
  using Reply = Page<NodeRow, 421>;
  std::string after{};
  static auto fields(auto& self, auto&& visit) { return visit(self.after); }
};

/// A tenant sees only its own leases, here and in ListUsage.
struct ListLeases {
  static constexpr MessageType type{422};
  using Reply = Page<LeaseRow, 423>;
  std::string after{};
  bool watching = false;  ///< It will ask again soon, and wants fresh figures then.
  static auto fields(auto& self, auto&& visit) { return visit(self.after, self.watching); }
};

struct LeaseCancelled {
  static constexpr MessageType type{426};
  LeaseRow lease{};
  static auto fields(auto& self, auto&& visit) { return visit(self.lease); }
};

/// Ends a running lease. A tenant can end only its own.
struct CancelLease {
  static constexpr MessageType type{427};
  using Reply = LeaseCancelled;
  std::string lease{};  ///< The start of its id, or its name.
  std::string user{};   ///< Who asks, and from which host, in their own words.
  std::string host{};
  static auto fields(auto& self, auto&& visit) { return visit(self.lease, self.user, self.host); }
};

/// The leases that ended from `since` up to, but not at, `until`.
struct ListUsage {
  static constexpr MessageType type{424};
  using Reply = Page<UsageRow, 425>;
  std::string after{};
  bool by_tenant = false;
  std::string tenant{};  ///< Empty for all.
  Timestamp since = Timestamp::min();
  Timestamp until = Timestamp::max();
  static auto fields(auto& self, auto&& visit) {
    return visit(self.after, self.by_tenant, self.tenant, self.since, self.until);
  }
};

}  // namespace rfaas::wire
