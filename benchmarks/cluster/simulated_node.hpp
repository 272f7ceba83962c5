#pragma once

#include "server/executor_manager/cluster/cluster_link.hpp"

namespace rfaas::bench {

/// A node with the real link and no executors. A share is claimed as soon as it is reserved.
class SimulatedNode final : public cluster::LentNode {
 public:
  SimulatedNode(control::EventLoop& loop, wire::Join description,
                cluster::ClusterLink::Options options)
      : loop_(loop), description_(std::move(description)), link_(loop, *this, std::move(options)) {}

  void release(const wire::Id& id) {
    wire::ShareRecord share = shares_.at(id);
    shares_.erase(id);
    held_cores_ -= share.cores;
    share.state = wire::ShareState::Ended;
    link_.share_changed(share);
  }

  [[nodiscard]] wire::Join describe() const override { return description_; }
  [[nodiscard]] std::vector<wire::ShareRecord> shares() const override {
    std::vector<wire::ShareRecord> all;
    all.reserve(shares_.size());
    for (const auto& [id, share] : shares_) all.push_back(share);
    return all;
  }
  [[nodiscard]] std::vector<wire::CachedLibrary> libraries() const override {
    return *description_.state.libraries;
  }
  [[nodiscard]] bool draining() const override { return draining_; }

  void reserve(const wire::Reserve& request) override {
    if (held_cores_ + request.cores > description_.cores)
      throw Error(ErrorCode::NoCapacity, "it is full");
    held_cores_ += request.cores;
    shares_[request.share] = {.share = request.share,
                              .lease = request.lease,
                              .tenant = request.tenant,
                              .state = wire::ShareState::Running,
                              .granted = true,
                              .cores = request.cores,
                              .memory_mib = request.cores * request.memory_mib_per_core};
    loop_.post([this, id = request.share] {
      if (shares_.contains(id)) link_.share_changed(shares_.at(id));
    });
  }
  void withdraw(const wire::Id& share) override {
    if (shares_.contains(share)) release(share);
  }
  void end_lease(const wire::EndLease& /*order*/) override {}
  void drain(std::optional<std::chrono::milliseconds> /*grace*/) override { draining_ = true; }
  void resume() override { draining_ = false; }

 private:
  control::EventLoop& loop_;
  wire::Join description_;
  std::map<wire::Id, wire::ShareRecord> shares_;
  std::uint32_t held_cores_ = 0;
  bool draining_ = false;
  cluster::ClusterLink link_;
};

}  // namespace rfaas::bench
