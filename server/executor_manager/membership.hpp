#pragma once

#include <set>

#include "common/control/keyring.hpp"
#include "server/executor_manager/cluster/cluster_link.hpp"
#include "server/executor_manager/options.hpp"
#include "server/executor_manager/service.hpp"

namespace rfaas::node {

/// Makes a node part of a cluster: joins it to the link to a resource manager.
class Membership final : private cluster::LentNode {
 public:
  /// `address` is where the node listens.
  Membership(control::EventLoop& loop, Node& node, Service& service, const control::Keyring& keys,
             const Options& options, settings::Address address);

  /// After the loop has stopped: runs it for the moment that it takes to record the last usage.
  void finish();

 private:
  [[nodiscard]] wire::Join describe() const override;
  [[nodiscard]] std::vector<wire::ShareRecord> shares() const override;
  [[nodiscard]] std::vector<wire::CachedLibrary> libraries() const override;
  [[nodiscard]] bool draining() const override { return draining_; }
  void reserve(const wire::Reserve& request) override;
  void withdraw(const wire::Id& share) override { node_.cancel(share); }
  void end_lease(const wire::EndLease& order) override { node_.end_lease(order); }
  void drain(std::optional<std::chrono::milliseconds> grace) override;
  void resume() override { node_.undrain(); }

  [[nodiscard]] wire::ShareRecord record_of(const ShareInfo& share, bool over) const;

  control::EventLoop& loop_;
  Node& node_;
  settings::Address address_;
  std::chrono::milliseconds drain_grace_;
  bool draining_ = false;
  std::set<wire::Id> granted_;
  cluster::ClusterLink link_;
};

}  // namespace rfaas::node
