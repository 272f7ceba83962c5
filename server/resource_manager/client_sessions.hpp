#pragma once

#include "common/control/keyring.hpp"
#include "server/resource_manager/cancellations.hpp"
#include "server/resource_manager/lease_scheduler.hpp"
#include "server/resource_manager/views.hpp"

namespace rfaas::cluster {

/// The control connections that are not nodes' links, and what is asked on them.
class ClientSessions {
 public:
  struct Parts {
    const control::Keyring& keyring;
    const Ledger& ledger;
    LeaseScheduler& scheduler;
    NodeRegistry& registry;
    UsageRecorder& recorder;
    std::function<void()> requests_changed;
  };

  explicit ClientSessions(Parts parts) : parts_(std::move(parts)) {}

  void adopt(std::shared_ptr<control::Peer> peer);
  void answer(LeaseScheduler::Ticket ticket, const LeaseScheduler::Answer& answer);

  [[nodiscard]] std::size_t size() const { return sessions_.size(); }
  [[nodiscard]] const RequestCounts& counts() const { return counts_; }

 private:
  struct Session {
    std::shared_ptr<control::Peer> peer;
    std::set<LeaseScheduler::Ticket> tickets;
    /// Lists as they were when their first page was asked for.
    std::vector<wire::NodeRow> nodes;
    std::vector<wire::LeaseRow> leases;
  };
  struct Pending {
    Session* session;
    std::uint64_t request;
    base::Deadline arrived;
  };

  void receive(Session& session, const control::Message& message);
  void place(Session& session, const control::Message& message, std::uint32_t quota);
  void list_usage(const Session& session, const control::Message& message);
  void end(Session& session);

  Parts parts_;
  Cancellations cancellations_{parts_.ledger, parts_.registry};
  std::unordered_map<const control::Peer*, Session> sessions_;
  std::unordered_map<LeaseScheduler::Ticket, Pending> pending_;
  RequestCounts counts_;
};

}  // namespace rfaas::cluster
