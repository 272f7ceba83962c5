#pragma once

#include <map>
#include <optional>

#include "server/executor_manager/cluster/journal.hpp"

namespace rfaas::cluster {

/// The usage that a resource manager has not acknowledged yet, mirrored in a journal. The next
/// executor manager to use the folder takes over what a dead one left there, and counts its running
/// shares as lost. Trouble with the disk is logged, and leaves the records in memory.
class UsageOutbox {
 public:
  /// With an empty `folder` it keeps no journal.
  explicit UsageOutbox(std::filesystem::path folder);
  UsageOutbox(const UsageOutbox&) = delete;
  UsageOutbox& operator=(const UsageOutbox&) = delete;
  ~UsageOutbox();

  /// The latest of a share that is Running or has Ended.
  void note(const wire::ShareRecord& share);
  void acknowledge(const wire::Id& share);

  /// Up to `count` shares that are over, in the order of their ids.
  [[nodiscard]] std::vector<wire::ShareRecord> batch(const std::optional<wire::Id>& after,
                                                     std::size_t count) const;
  [[nodiscard]] std::size_t unacknowledged() const { return over_.size(); }

  /// To be called now and then: syncs, compacts, and retries after a failure.
  void maintain();

 private:
  void apply(const wire::ShareRecord& share);
  void rewrite();
  void guarded(const auto& work);

  std::filesystem::path folder_;
  std::map<wire::Id, wire::ShareRecord> running_;
  std::map<wire::Id, wire::ShareRecord> over_;
  std::optional<Journal> journal_;
  bool failing_ = false;
  bool unsynced_ = false;
};

/// In the user's state folder, one for each host and key. Empty, with a warning, if there is none.
std::filesystem::path default_outbox_folder(std::string_view cluster_secret);

}  // namespace rfaas::cluster
