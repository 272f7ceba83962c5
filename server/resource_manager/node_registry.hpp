#pragma once

#include <set>

#include "common/control/peer.hpp"
#include "common/settings/executors_database.hpp"
#include "server/resource_manager/ledger.hpp"
#include "server/resource_manager/usage_recorder.hpp"

namespace rfaas::cluster {

/// Every node that is known, up or not, and the links to them. It dials those that an operator has
/// listed, admits those that dial in, and passes what they report to the ledger and the recorder.
class NodeRegistry {
 public:
  struct Events {
    std::function<void()> capacity_changed;
    std::function<void()> membership_changed;
    /// The node is out of the ledger, and what it was asked will not be answered.
    std::function<void(const std::string& node)> lost;
  };

  NodeRegistry(control::EventLoop& loop, Ledger& ledger, UsageRecorder& recorder,
               control::Credential owner, std::chrono::milliseconds timeout, Events events);

  /// Lists a node, or changes its entry. Throws Error if another is listed at that address.
  void list(const settings::ExecutorEntry& entry, std::chrono::milliseconds delay = {});

  /// Drains and forgets it. False if there is no such node.
  bool remove(const std::string& name, std::optional<std::chrono::milliseconds> grace);

  /// Answers a Join. True if the peer is now a node's link, with other handlers. Throws Error.
  bool admit(const std::shared_ptr<control::Peer>& peer, const control::Message& message);

  /// Null unless the node is in the ledger.
  [[nodiscard]] control::Peer* link_to(const std::string& name) const;

  /// Has the nodes that run something report now, unless they have just been asked to.
  void refresh();

  [[nodiscard]] std::size_t size() const { return members_.size(); }
  [[nodiscard]] std::vector<wire::NodeRow> rows() const;

  /// The nodes that are listed or take work, as an executors database has them.
  [[nodiscard]] std::vector<settings::ExecutorEntry> entries() const;

 private:
  struct Member {
    explicit Member(control::EventLoop& loop) : timer(loop) {}

    std::optional<settings::ExecutorEntry> listed;
    settings::Address address;
    Room size;
    std::optional<wire::Id> instance;
    std::shared_ptr<control::Peer> peer;  ///< Also while it is being dialled.
    bool linked = false;
    bool dialled_here = false;
    bool removed = false;
    std::string problem;
    std::chrono::milliseconds backoff{};
    control::Timer timer;
  };

  Member& member(const std::string& name);
  void dial(const std::string& name);
  void invite(const std::string& name);
  control::PeerHandlers handlers_for(const std::string& name);
  void link(const std::string& name, const wire::Join& join);
  void receive(const std::string& name, const control::Message& message);
  void unlink(const std::string& name);
  void disconnected(const std::string& name, const std::string& reason);
  void unregister(Member& known);
  void drop_instance(const std::string& name);
  void forget(const std::string& name);

  control::EventLoop& loop_;
  Ledger& ledger_;
  UsageRecorder& recorder_;
  control::Credential owner_;
  std::chrono::milliseconds timeout_;
  Events events_;

  std::map<std::string, Member> members_;
  std::map<std::string, std::string> listed_by_address_;
  std::map<wire::Id, std::string> names_by_instance_;  ///< The latest, also if it is down.
  std::set<wire::Id> unacknowledged_removals_;  ///< Removed nodes that may not have heard of it.
  base::Deadline next_refresh_{};
};

}  // namespace rfaas::cluster
