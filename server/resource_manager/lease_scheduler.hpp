#pragma once

#include <functional>
#include <set>

#include "common/control/peer.hpp"
#include "common/wire/placement_messages.hpp"
#include "server/resource_manager/ledger.hpp"

namespace rfaas::cluster {

/// Takes requests for cores from waiting, through reserving at the nodes, to an answer. It has no
/// socket and no clock: call `advance` after each change to it or to the ledger, and at
/// `next_wake`.
class LeaseScheduler {
 public:
  using Time = base::Deadline;
  using Ticket = std::uint64_t;
  using Answer = control::Outcome<wire::Placed>;

  /// None of these may call back into the scheduler.
  struct Effects {
    std::function<wire::Id()> new_id;
    /// To be followed by `reserved`, `refused` or `lost`.
    std::function<void(const std::string& node, const wire::Reserve&)> reserve;
    std::function<void(const std::string& node, const wire::Withdraw&)> withdraw;
    /// Once for each ticket that is not abandoned.
    std::function<void(Ticket, const Answer&)> answer;
  };

  struct Limits {
    std::chrono::milliseconds grant_lifetime{10'000};
    /// Even a request that will not wait gets this long, since a node's report of a release may
    /// arrive just after the same client's next request.
    std::chrono::milliseconds minimum_wait{250};
    /// Nor does one fail before this moment, while nodes find a resource manager that has started.
    Time ready{};
    std::size_t max_requests = 16'384;
  };

  LeaseScheduler(Ledger& ledger, Effects effects, Limits limits);

  /// `quota` is in cores, with 0 for none. Throws Error for a request that can never be granted.
  Ticket submit(const wire::Place& place, std::string tenant, std::uint32_t quota, Time now);

  /// The client has gone.
  void abandon(Ticket ticket);

  void reserved(const wire::Id& share);
  void refused(const wire::Id& share, const Error& reason, Time now);
  void lost(const std::string& node, Time now);

  void advance(Time now);
  [[nodiscard]] Time next_wake() const;
  [[nodiscard]] std::size_t waiting() const { return line_.size(); }

 private:
  struct Request {
    Ticket ticket = 0;
    wire::Id lease{};
    wire::CachedLibrary library;
    Demand demand;
    std::uint32_t quota = 0;
    bool may_wait = false;  ///< It asked to wait, and so nobody behind it is served first.
    bool moving = false;
    Time deadline;
    Time wake;
    NodeNames avoid;

    std::vector<std::string> refusers;  ///< Also in `avoid`, until the next wake.
    std::string last_refusal;
    std::uint64_t judged_at = 0;  ///< The ledger's generation for which `feasible` holds.
    bool feasible = false;

    std::vector<wire::Grant> grants;  ///< Empty while it waits.
    std::size_t unconfirmed = 0;
  };
  struct Reservation {
    Request* request;
    std::string node;
  };
  using Turn = std::pair<bool, Ticket>;

  static Turn turn_of(const Request& request) { return {!request.moving, request.ticket}; }

  void enqueue(Request& request, Time wake);
  void dequeue(const Request& request);
  void serve_line();
  [[nodiscard]] std::uint32_t allowance(const Request& request) const;
  bool feasible(Request& request) const;
  bool try_to_reserve(Request& request);
  void withdraw(Request& request);
  void finish(const Request& request, const Answer& answer);
  Error explain_failure(Request& request) const;

  Ledger& ledger_;
  Effects effects_;
  Limits limits_;
  Ticket last_ticket_ = 0;
  std::unordered_map<Ticket, Request> requests_;
  std::map<Turn, Request*> line_;
  std::set<std::pair<Time, Ticket>> wakes_;
  std::map<wire::Id, Reservation> unconfirmed_;
};

}  // namespace rfaas::cluster
