#pragma once

#include <unordered_map>

#include "server/resource_manager/node_record.hpp"

namespace rfaas::cluster {

/// What the nodes have reported since this server started.
struct Totals {
  std::uint64_t calls = 0;
  std::uint64_t restarts = 0;
  wire::FailureCounts failures;
};

/// The linked nodes and who holds what on them. Nothing in it is stored: the nodes tell it all
/// again when they link. A name that it does not know is ignored.
class Ledger {
 public:
  using Nodes = std::unordered_map<std::string, NodeRecord>;

  Ledger() = default;
  Ledger(const Ledger&) = delete;
  Ledger& operator=(const Ledger&) = delete;

  /// `limit` is what the operator lends, with 0 for all that the node has.
  void add(const std::string& name, settings::Address address, const wire::Join& join, Room limit);
  void set_limit(const std::string& name, Room limit);
  void apply(const std::string& name, const wire::Report& report);
  void drain(const std::string& name);

  /// Returns the shares that were running there.
  std::vector<wire::ShareRecord> remove(const std::string& name);

  /// Adds a share, moves it on to a later state, or frees it if that state is a last one.
  void update(const std::string& name, const wire::ShareRecord& share);
  void confirm(const std::string& name, const wire::Id& share);
  void release(const std::string& name, const wire::Id& share);

  [[nodiscard]] std::vector<Pick> choose(const Demand& demand, const wire::CachedLibrary& library,
                                         const NodeNames& avoid) const;

  /// Whether it would find room if no lease were running.
  [[nodiscard]] bool could_hold(const Demand& demand, const std::string& tenant,
                                const NodeNames& avoid) const;

  /// Changes whenever the answer of `could_hold` may.
  [[nodiscard]] std::uint64_t generation() const { return generation_; }

  /// Leaves out draining nodes, so that a lease can move even if its tenant is at the quota.
  [[nodiscard]] std::uint64_t cores_held_by(const std::string& tenant) const;

  /// Whether the lease has a share on a draining node.
  [[nodiscard]] bool must_move(const std::string& tenant, const wire::Id& lease) const;

  [[nodiscard]] std::uint64_t free_cores() const { return free_cores_; }
  [[nodiscard]] const Totals& totals() const { return totals_; }
  [[nodiscard]] const Nodes& nodes() const { return nodes_; }
  [[nodiscard]] const NodeRecord* find(const std::string& name) const;

 private:
  using Groups = std::unordered_map<std::string, NodeGroup>;

  void change(const std::string& name, const auto& how);
  void reshape(NodeRecord& node, const auto& how);
  void enter_groups(NodeRecord& node);
  void leave_groups(NodeRecord& node);
  void set_libraries(NodeRecord& node, const std::vector<wire::CachedLibrary>& libraries);
  void put(NodeRecord& node, const wire::ShareRecord& share);
  void add_news(NodeRecord& node, const wire::ShareRecord& before, const wire::ShareRecord& now);
  void erase(NodeRecord& node, const wire::Id& share);
  void count(NodeRecord& node, const wire::ShareRecord& share, std::int64_t sign);

  Nodes nodes_;
  Groups by_free_room_;
  Groups by_lent_room_;
  std::unordered_map<std::string, std::uint64_t> cores_by_tenant_;
  std::map<std::pair<std::string, wire::Id>, std::uint64_t> draining_shares_;
  Totals totals_;
  std::uint64_t free_cores_ = 0;
  std::uint64_t generation_ = 1;
};

}  // namespace rfaas::cluster
