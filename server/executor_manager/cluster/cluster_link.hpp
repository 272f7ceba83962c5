#pragma once

#include "common/control/peer.hpp"
#include "common/settings/address.hpp"
#include "server/executor_manager/cluster/usage_outbox.hpp"

namespace rfaas::cluster {

/// A node, as its link sees it.
class LentNode {
 public:
  LentNode() = default;
  LentNode(const LentNode&) = delete;
  LentNode& operator=(const LentNode&) = delete;
  virtual ~LentNode() = default;

  /// All but the instance and the state.
  [[nodiscard]] virtual wire::Join describe() const = 0;

  /// Those that are Reserved or Running, with their usage so far.
  [[nodiscard]] virtual std::vector<wire::ShareRecord> shares() const = 0;

  /// The one used last comes first.
  [[nodiscard]] virtual std::vector<wire::CachedLibrary> libraries() const = 0;
  [[nodiscard]] virtual bool draining() const = 0;

  /// Throws Error if it does not fit.
  virtual void reserve(const wire::Reserve& request) = 0;
  virtual void withdraw(const wire::Id& share) = 0;
  virtual void end_lease(const wire::EndLease& order) = 0;
  virtual void drain(std::optional<std::chrono::milliseconds> grace) = 0;

  /// Takes `drain` back, unless the node is shutting down.
  virtual void resume() = 0;
};

/// Keeps one resource manager told of a node, across restarts of either. It does nothing, and
/// stores nothing, until it has one to dial or is invited.
class ClusterLink {
 public:
  struct Options {
    std::optional<settings::Address> resource_manager;
    control::Credential credential;
    std::function<std::filesystem::path()> outbox_folder;
  };

  ClusterLink(control::EventLoop& loop, LentNode& node, Options options);

  /// For what the node does not know on a connection with the owner's key. One that brings an
  /// Invite becomes the link, and must last until `closed`. Throws Error.
  void offer(control::Peer& peer, const control::Message& message);
  void closed(const control::Peer& peer);

  /// To be called when a share is Running, has Ended or has Expired, and when its size changes.
  void share_changed(wire::ShareRecord share);

  /// To be called when the node starts to drain, or its libraries change.
  void node_changed();

  /// Before an exit: runs `done` once all usage is recorded, or cannot be within a moment.
  void finish(std::function<void()> done);

 private:
  void open_outbox();
  void dial();
  void answer_invitation(const control::Message& invite);
  wire::Join join();
  void joined();
  void lost(const std::string& reason);
  void receive(const control::Message& message);

  void report(std::vector<wire::ShareRecord> shares, std::function<void()> recorded = {});
  void send_backlog(const std::optional<wire::Id>& after);
  std::vector<wire::ShareRecord> current_shares();
  [[nodiscard]] std::vector<wire::CachedLibrary> recent_libraries() const;
  void tick();
  void leave_if_done();

  control::EventLoop& loop_;
  LentNode& node_;
  Options options_;
  wire::Id instance_;
  std::string name_;
  std::optional<UsageOutbox> outbox_;

  std::unique_ptr<control::Peer> dialled_;
  control::Peer* peer_ = nullptr;  ///< That one, one that has invited the node, or none.
  std::unique_ptr<control::Peer> superseded_;  ///< By an invitation, and kept open for a moment.
  bool left_ = false;
  bool removed_ = false;
  std::chrono::milliseconds timeout_{10'000};
  std::chrono::milliseconds backoff_{};
  base::Deadline joining_since_ = base::never;
  std::string problem_;
  std::vector<wire::CachedLibrary> told_libraries_;
  bool told_draining_ = false;

  std::function<void()> finished_;
  control::Timer redial_;
  control::Timer ticker_;
  control::Timer last_call_;
};

}  // namespace rfaas::cluster
